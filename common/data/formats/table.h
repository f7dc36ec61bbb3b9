/* What Criteo's format takes from that of other tables. Each is as in struct format. */
#pragma once

#include "common/data/formats/dialect.h"

bool table_discover(struct span head, const char *label, struct feature_schema *features,
                    struct error *error);

/* `names` are the columns of a file with no header. */
bool table_begin(struct span head, const struct strings *names, struct dialect *dialect,
                 struct error *error);

bool table_parse(struct span line, const struct dialect *dialect, struct example *example,
                 struct error *error);

/* Whether a line of so many cells, under these names, is one to predict on that has no labels. */
bool table_lacks_labels(size_t cells, const struct strings *names, const struct dialect *dialect);

enum table_line {
    TABLE_EXAMPLE,
    TABLE_SAME_HEADER, /* as where files were joined */
    TABLE_OTHER_HEADER,
};

/* For a line below the header. */
enum table_line table_classify(struct span line, const struct dialect *dialect);
