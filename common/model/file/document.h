/* A small YAML file, and typed reads of it whose errors give the line and the nearest valid word.
 */
#pragma once

#include <yaml.h>

#include "common/base/array.h"
#include "common/base/text.h"

enum {
    DOCUMENT_BYTES_MAX = 256 << 10,
    DOCUMENT_DEPTH_MAX = 16,
    DOCUMENT_ANCHORS_MAX = 1024,
    DOCUMENT_ALIASES_MAX = 16384,
    MAPPING_KEYS_MAX = 128 /* with those that `<<` merges in; a section has no such limit */
};

struct document {
    yaml_document_t yaml;
    bool loaded;
    uint64_t fingerprint; /* of what it says, whatever its comments and layout */
    char subject[128];    /* "layer top", for messages; or "" */
    struct error *error;  /* that every function here fills when it fails */
};

/* Call document_close() afterwards, also on failure. */
bool document_open(struct document *document, const char *text, struct error *error);
void document_close(struct document *document);

void document_complain(struct document *document, const yaml_node_t *node, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define FAIL_AT(document, node, ...) (document_complain(document, node, __VA_ARGS__), false)

const yaml_node_t *document_root(struct document *document);
const yaml_node_t *document_node(struct document *document, int index);

/* Whether nothing, ~ or null was written. */
bool node_is_empty(const yaml_node_t *node);

/* A scalar stands for a list of itself. */
size_t list_length(const yaml_node_t *list);
const yaml_node_t *list_item(struct document *document, const yaml_node_t *list, size_t index);

/* Keeps the word that is nearest to a mistaken one, if any is near. */
struct suggestion {
    const char *mistake;
    const char *word;
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *word);

/* "; did you mean WORD?", or "". */
struct hint {
    char text[256];
};
struct hint suggestion_hint(const struct suggestion *suggestion);

/* A mapping of settings, or an empty node. Lists of words end in NULL. */
struct mapping {
    struct document *document;
    const yaml_node_t *node;
};

bool mapping_open(struct mapping *mapping, struct document *document, const yaml_node_t *node);
bool mapping_check_keys(struct mapping mapping, const char *const *keys,
                        const char *const *more_keys);

/* NULL if it is absent. */
const yaml_node_t *mapping_find_written(struct mapping mapping, const char *key);

/* NULL also if it is null or ~. The second then fails. */
const yaml_node_t *mapping_find(struct mapping mapping, const char *key);
const yaml_node_t *mapping_need(struct mapping mapping, const char *key);

/* `key` names the node in messages. Text has under `capacity` bytes, and lasts as the document. */
bool node_to_text(struct document *document, const yaml_node_t *node, const char *key,
                  size_t capacity, const char **text);
bool node_to_count(struct document *document, const yaml_node_t *node, const char *key, size_t most,
                   size_t *count);
bool node_to_number(struct document *document, const yaml_node_t *node, const char *key,
                    double least, double most, double *number);

/* Each leaves the value as it is if the key is absent. A count is at least 1, and a choice is a
 * position among the words, in any letter case. */
bool mapping_text(struct mapping mapping, const char *key, size_t capacity, const char **text);
bool mapping_count(struct mapping mapping, const char *key, size_t most, size_t *count);
bool mapping_number(struct mapping mapping, const char *key, double least, double most,
                    double *number);
bool mapping_switch(struct mapping mapping, const char *key, bool *value);
bool mapping_choice(struct mapping mapping, const char *key, const char *const *words, int *choice);
