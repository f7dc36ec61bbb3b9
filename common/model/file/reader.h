/* What the readers of a model file's sections share. Errors go to the document's. */
#pragma once

#include <jansson.h>

#include "common/model/file/document.h"
#include "common/model/model.h"

enum {
    LAYERS_MAX = 1024,
    BOUNDARIES_MAX = 32768, /* they are saved with the columns, and aliases could multiply them */
    LAYER_NAME_BYTES = 41,  /* so that its tensors' names fit */
    LISTED_MAX = 4096       /* names in one list */
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct reader {
    struct document document;
    struct model *model;
    struct graph *graph;
    struct inputs *inputs;
    struct error *error;
    const yaml_node_t *layers; /* the section, or NULL */
    json_t *places;            /* by name, where each feature and layer is in the model's list */
    size_t boundaries;         /* so far */
    size_t masks;              /* of dropout, so far */
};

/* One entry of a section. */
struct entry {
    const char *name;
    const yaml_node_t *key;
    struct mapping settings;
};

struct section_spec {
    const char *noun; /* for one entry */
    size_t most;
    size_t name_bytes;
    bool (*read)(struct reader *reader, struct entry entry, void *context);
    void *context;
};

/* Reads each entry in order. `section` may be NULL. */
bool reader_read_section(struct reader *reader, const yaml_node_t *section,
                         struct section_spec spec);

/* Fails, at the node, if the graph has failed or is too large. */
bool reader_check_graph(struct reader *reader, const yaml_node_t *node);

/* NULL if no feature or layer so far has the name. */
const struct named_value *reader_find(const struct reader *reader, const char *name);
bool reader_add_name(struct reader *reader, struct entry entry, const char *type,
                     struct value value, size_t dense_count);

/* The features and layers that a key lists, of which there is at least one. They have the same
 * rows. */
struct operands {
    const yaml_node_t *node;
    struct ARRAY_OF(struct value) values;
    struct ARRAY_OF(const char *) names;
};

/* Call operands_close() afterwards, also on failure. */
bool reader_operands(struct reader *reader, struct mapping settings, const char *key,
                     struct operands *operands);
void operands_close(struct operands *operands);

/* A value, and the name that messages call it by. */
struct operand {
    struct value value;
    const char *name;
    const yaml_node_t *node;
};

struct operand operand_at(struct reader *reader, const struct operands *operands, size_t index);

/* The same list, side by side. */
bool reader_joined(struct reader *reader, struct mapping settings, const char *key,
                   struct operand *joined);

bool reader_is_sequence(const struct reader *reader, struct value value);

/* Each fails with the shapes that disagree. */
bool reader_need_same_rows(struct reader *reader, struct operand a, struct operand b);
bool reader_need_same_width(struct reader *reader, struct operand a, struct operand b);
bool reader_need_sequence(struct reader *reader, struct operand operand, bool wanted);

/* features.c, layers.c and heads.c */
bool read_features(struct reader *reader, const yaml_node_t *features, const yaml_node_t *tables);
bool read_layers(struct reader *reader);
bool read_heads(struct reader *reader, const yaml_node_t *heads);
