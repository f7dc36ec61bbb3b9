#include "common/options/paddle.h"

#include <string.h>

#include "common/base/log.h"
#include "common/options/value.h"

static const struct {
    const char *variable;
    const char *implies[3][2];
} SWITCHES[PADDLE_SWITCHES] = {
    {"USE_L2_DECAY", {{"l2", "0.1"}, {"l2-rows", "all"}}},
    {"LR_DECAY",
     {{"lr-schedule", "exponential"}, {"lr-decay-steps", "10000"}, {"lr-decay-rate", "0.999"}}},
};

/* PADDLE_SWITCHES if it is none of them. */
static size_t find_switch(struct span variable)
{
    size_t i = 0;
    while (i < PADDLE_SWITCHES && !span_is(variable, SWITCHES[i].variable)) {
        i++;
    }
    return i;
}

static bool is_communicators(struct span variable)
{
    size_t length = strlen(COMMUNICATOR_PREFIX);
    return variable.length >= length &&
           span_is((struct span){variable.bytes, length}, COMMUNICATOR_PREFIX);
}

bool paddle_knows(struct span variable)
{
    return is_communicators(variable) || find_switch(variable) < PADDLE_SWITCHES;
}

bool paddle_set(struct options *options, struct span variable, const char *text, enum origin origin,
                const char *where, struct error *error)
{
    if (!is_communicators(variable)) {
        return setting_set(&options->paddle_switches[find_switch(variable)], text, origin, where,
                           error);
    }
    size_t skipped = strlen(COMMUNICATOR_PREFIX);
    struct span name = {variable.bytes + skipped, variable.length - skipped};
    const struct option *option = option_find(name);
    if (!option || !option->communicator) {
        log_warning("ignoring %s, which is no knob of the communicator (nearest: --%s)", where,
                    option_nearest(name)->name);
        return true;
    }
    /* Where both names of a knob are set, the present one counts, whichever comes first. */
    bool outranked =
        option_has_alias(option, name) && options->settings[option - OPTIONS].origin == origin;
    return outranked || options_set(options, option, text, origin, where, error);
}

bool paddle_apply_switches(struct options *options, struct error *error)
{
    for (size_t i = 0; i < PADDLE_SWITCHES; i++) {
        const struct setting *setting = &options->paddle_switches[i];
        bool on = false;
        if (setting->text && *setting->text &&
            !value_to_switch(span_trim(span_of(setting->text)), &on)) {
            return FAIL(error, STATUS_INVALID, "%s: %s is neither 1 nor 0", setting->where,
                        span_quote(span_of(setting->text)).text);
        }
        for (size_t j = 0; on && j < COUNT_OF(SWITCHES[i].implies) && SWITCHES[i].implies[j][0];
             j++) {
            const char *const *implied = SWITCHES[i].implies[j];
            if (!options_set(options, option_find(span_of(implied[0])), implied[1], setting->origin,
                             setting->where, error)) {
                return false;
            }
        }
    }
    return true;
}
