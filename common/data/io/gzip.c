/* ISA-L inflates each member and checks its trailer. The header is read here, a byte at a time:
 * ISA-L 2.30 loses its place in one that comes in pieces, and takes a few stray bytes at a file's
 * end for the start of one. */
#include "common/data/io/gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include "common/base/array.h"

/* A member's fields in their order, as RFC 1952 has them. */
enum field {
    FIXED,
    EXTRA_LENGTH,
    EXTRA,
    NAME,
    COMMENT,
    HEADER_CRC,
    DATA
};

enum {
    FIXED_BYTES = 10,
    RESERVED_FLAGS = 0xe0,
    DEFLATE = 8
};

/* The flag that says that a field is there. */
static const uint8_t FLAG_OF[DATA] = {
    [EXTRA_LENGTH] = 4, [EXTRA] = 4, [NAME] = 8, [COMMENT] = 16, [HEADER_CRC] = 2};

struct header {
    enum field field;
    size_t taken;  /* of the field's bytes */
    uint32_t last; /* four bytes, of which the latest is on top */
    uint8_t flags;
    size_t extra_bytes;
    uint32_t crc;
};

struct gzip {
    struct header header;
    struct inflate_state inflater;
};

struct gzip *gzip_create(struct error *error)
{
    return allocate(1, sizeof(struct gzip), error);
}

void gzip_destroy(struct gzip *gzip)
{
    free(gzip);
}

static bool damaged(const char *cause, struct error *error)
{
    return FAIL(error, STATUS_INVALID, "the gzip archive is damaged (%s)", cause);
}

static bool is_between_members(const struct header *header)
{
    return header->field == FIXED && header->taken == 0;
}

static bool check_fixed(struct header *header, struct error *error)
{
    if (header->taken == 2 && header->last >> 16 != 0x8b1f) {
        return damaged("incorrect header check", error);
    }
    if (header->taken != 4) {
        return true;
    }
    header->flags = (uint8_t)(header->last >> 24);
    if ((uint8_t)(header->last >> 16) != DEFLATE) {
        return damaged("unknown compression method", error);
    }
    return !(header->flags & RESERVED_FLAGS) || damaged("unknown header flags set", error);
}

static bool take_header_byte(struct header *header, uint8_t byte, struct error *error)
{
    header->last = header->last >> 8 | (uint32_t)byte << 24;
    header->taken++;
    if (header->field != HEADER_CRC) {
        header->crc = crc32_gzip_refl(header->crc, &byte, 1);
    }
    bool ends = header->taken == 2;
    if (header->field == FIXED) {
        TRY(check_fixed(header, error));
        ends = header->taken == FIXED_BYTES;
    } else if (header->field == EXTRA_LENGTH) {
        header->extra_bytes = header->last >> 16;
    } else if (header->field == EXTRA) {
        ends = header->taken == header->extra_bytes;
    } else if (header->field != HEADER_CRC) {
        ends = byte == '\0';
    } else if (ends && header->last >> 16 != (uint16_t)header->crc) {
        return damaged("header crc mismatch", error);
    }
    while (ends) {
        header->field++;
        header->taken = 0;
        ends = header->field != DATA && (!(header->flags & FLAG_OF[header->field]) ||
                                         (header->field == EXTRA && header->extra_bytes == 0));
    }
    return true;
}

static bool read_header(struct gzip *gzip, struct span *input, struct error *error)
{
    while (gzip->header.field != DATA && input->length > 0) {
        uint8_t byte = (uint8_t)*input->bytes++;
        input->length--;
        bool is_padding = byte == '\0' && is_between_members(&gzip->header);
        TRY(is_padding || take_header_byte(&gzip->header, byte, error));
        if (gzip->header.field == DATA) {
            isal_inflate_init(&gzip->inflater);
            gzip->inflater.crc_flag = ISAL_GZIP_NO_HDR_VER;
        }
    }
    return true;
}

static const char *cause_of(int result)
{
    switch (result) {
    case ISAL_INCORRECT_CHECKSUM:
        return "incorrect data check";
    case ISAL_INVALID_LOOKBACK:
        return "invalid distance too far back";
    case ISAL_INVALID_SYMBOL:
        return "invalid code";
    default:
        return "invalid block";
    }
}

bool gzip_read(struct gzip *gzip, struct span *input, char *output, size_t capacity, size_t *length,
               struct error *error)
{
    struct inflate_state *inflater = &gzip->inflater;
    *length = 0;
    do {
        TRY(read_header(gzip, input, error));
        if (gzip->header.field != DATA) {
            return true;
        }
        inflater->next_in = (uint8_t *)input->bytes;
        inflater->avail_in = (uint32_t)input->length;
        inflater->next_out = (uint8_t *)output;
        inflater->avail_out = (uint32_t)capacity;
        int result = isal_inflate(inflater);
        if (result != ISAL_DECOMP_OK) {
            return damaged(cause_of(result), error);
        }
        *input = (struct span){(const char *)inflater->next_in, inflater->avail_in};
        *length = capacity - inflater->avail_out;
        if (inflater->block_state == ISAL_BLOCK_FINISH) {
            gzip->header = (struct header){0};
        }
    } while (*length == 0 && input->length > 0);
    return true;
}

bool gzip_check_end(const struct gzip *gzip, struct error *error)
{
    return is_between_members(&gzip->header) ||
           FAIL(error, STATUS_INVALID, "the gzip archive is cut short");
}
