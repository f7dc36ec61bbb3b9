#include "common/checkpoint/curve.h"

static struct curve_point join(struct curve_point a, struct curve_point b)
{
    return (struct curve_point){.last_step = b.last_step,
                                .steps = a.steps + b.steps,
                                .examples = a.examples + b.examples,
                                .loss = a.loss + b.loss,
                                .seconds = a.seconds + b.seconds};
}

void curve_add(struct curve *curve, struct curve_point step)
{
    struct curve_point *points = curve->points;
    if (curve->count > 0 && points[curve->count - 1].steps < points[0].steps) {
        points[curve->count - 1] = join(points[curve->count - 1], step);
        return;
    }
    if (curve->count == CURVE_POINTS_MAX) {
        curve->count /= 2;
        for (size_t i = 0; i < curve->count; i++) {
            points[i] = join(points[2 * i], points[2 * i + 1]);
        }
    }
    points[curve->count++] = step;
}

json_t *curve_to_json(const struct curve *curve)
{
    json_t *list = json_array();
    for (const struct curve_point *p = curve->points; p < curve->points + curve->count; p++) {
        json_array_append_new(
            list, json_pack("[fffff]", p->last_step, p->steps, p->examples, p->loss, p->seconds));
    }
    return list;
}

void curve_from_json(struct curve *curve, const json_t *list)
{
    for (curve->count = 0; curve->count < CURVE_POINTS_MAX; curve->count++) {
        struct curve_point *p = &curve->points[curve->count];
        if (json_unpack(json_array_get(list, curve->count), "[FFFFF]", &p->last_step, &p->steps,
                        &p->examples, &p->loss, &p->seconds) != 0) {
            return;
        }
    }
}
