/* What a cell of a table means, however a person or a tool spelled it. */
#pragma once

#include <string.h>

#include "common/base/array.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/settings/data.h"
#include "common/store/shard.h"

/* How a table writes its cells. */
struct punctuation {
    char separator; /* 0 where there are no cells */
    enum quoting quoting;
    char continuation[4]; /* the other bytes of a separator that is not ASCII, as a string */
};

/* `separator` is one character, or "". */
struct punctuation punctuation_of(const char *separator, enum quoting quoting);

/* A file with types has all three. It gives every other value, such as an integer or a time, as
 * the text that a table would hold. */
enum cell_kind {
    CELL_TEXT,
    CELL_REAL, /* its bytes are a double, which is NaN if it is missing */
    CELL_LIST, /* its bytes are items, as packed_cell.h lays them out */
};

/* Without the spaces and quotes around it. */
struct cell {
    struct span text;
    bool quoted;
    char escape;                   /* it makes the next byte ordinary text; or 0 */
    char decimal;                  /* the file's mark; 0 if it is unknown */
    bool is_spelt;                 /* it is known to be its category's one spelling already */
    bool is_string_literal;        /* an item of a list, with the escapes of string_literal.h */
    uint8_t kind;                  /* an enum cell_kind */
    const struct strings *missing; /* --missing, or NULL for the usual spellings */
};

static inline double cell_real(struct cell cell)
{
    double number;
    memcpy(&number, cell.text.bytes, sizeof number);
    return number;
}

/* Turns a real into the shortest text that reads back as it, which is kept in *digits. A list is an
 * error. */
struct real_text {
    char text[32];
};
bool cell_make_text(struct cell *cell, struct real_text *digits, struct error *error);

struct cells ARRAY_OF(struct cell);

/* Takes the next cell off *rest. False once nothing is left. */
bool cells_next(struct span *rest, struct punctuation punctuation, struct cell *cell);

/* Whether a line ends inside a quoted cell, given whether it starts in one. */
bool cells_end_in_quotes(struct span line, struct punctuation punctuation, bool starts_in_quotes);

/* Whether the cell opens a quote that is not closed at its end. */
bool cell_is_misquoted(struct cell cell, struct punctuation punctuation);

/* Where the cell is in a list that ends in NULL, without regard to ASCII case; or -1. */
int cell_find_word(struct span cell, const char *const *words);

/* Empty, or a word such as NA, null or \N. */
bool cell_is_usual_missing(struct span cell);

bool cell_is_missing(struct cell cell);

static inline bool cell_may_be_missing_word(struct span cell)
{
    const char *first = cell.bytes;
    return cell.length >= 2 && cell.length <= 4 &&
           (*first == 'n' || *first == 'N' || *first == '#' || *first == '<' || *first == '\\');
}

/* A missing number is NaN. True and false are 1 and 0. */
bool cell_to_number(struct cell cell, double *number, struct error *error);

/* Whether it has a point or a comma. */
bool cell_has_mark(struct span cell);

/* The decimal mark that the cell can only be a number with, or 0. */
char cell_decimal_mark(struct span cell);

/* sign(x) * log(1 + |x|) */
float log_scale(double number);

/* "260.0" is "260": tools write whole numbers so in a column with gaps. */
struct span cell_without_zero_fraction(struct span cell, char decimal);

/* The one spelling of a category; "" if it is missing. The result may be in `scratch`. */
bool cell_to_category(struct cell cell, struct chars *scratch, struct span *category,
                      struct error *error);

/* A category's id hashes its column's name, case-folded, and its text. The result never changes. */
static inline uint64_t column_seed(const char *folded_name)
{
    return hash_string(folded_name, 0);
}

static inline uint64_t category_key(uint64_t column_seed, struct span category)
{
    return key_of_id(hash_bytes(category.bytes, category.length, column_seed));
}
