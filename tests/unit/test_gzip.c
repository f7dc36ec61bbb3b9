/* Seeded archives, whole and spoilt, are read in pieces of any size and held to zlib. */
#define ZLIB_CONST
#include <zlib.h>

#include "common/data/io/gzip.h"
#include "tests/unit/support.h"

enum {
    TEXT_BYTES = 100000, /* of a member */
    MEMBERS = 3,
    ROOM = 2 * MEMBERS * TEXT_BYTES
};

enum outcome {
    WHOLE,
    CUT,
    DAMAGED
};

struct bytes {
    size_t length;
    char items[ROOM];
};

static struct bytes archive, expected, found;

static void add_member(struct random *random)
{
    static unsigned char text[TEXT_BYTES];
    uint32_t length = random_below(random, random_below(random, 8) ? 300 : TEXT_BYTES);
    uint32_t letters = 1 + random_below(random, random_below(random, 2) ? 4 : 256);
    for (uint32_t i = 0; i < length; i++) {
        text[i] = (unsigned char)random_below(random, letters);
    }
    gz_header header = {.extra = random_below(random, 2) ? text : NULL,
                        .extra_len = random_below(random, 3) * 150,
                        .name = random_below(random, 2) ? (Bytef *)"part-0" : NULL,
                        .comment = random_below(random, 2) ? (Bytef *)"" : NULL,
                        .hcrc = (int)random_below(random, 2)};
    z_stream stream = {.next_in = text,
                       .next_out = (Bytef *)archive.items + archive.length,
                       .avail_out = (uInt)(ROOM - archive.length)};
    deflateInit2(&stream, (int)random_below(random, 7), Z_DEFLATED, 16 + MAX_WBITS,
                 1 + (int)random_below(random, 9), (int)random_below(random, Z_FIXED + 1));
    deflateSetHeader(&stream, &header);
    stream.avail_in = length / 2;
    deflate(&stream, random_below(random, 2) ? Z_SYNC_FLUSH : Z_NO_FLUSH);
    stream.avail_in = length - length / 2;
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    archive.length += stream.total_out;
    deflateEnd(&stream);
    for (uint32_t zeros = random_below(random, 2) * random_below(random, 12); zeros > 0; zeros--) {
        archive.items[archive.length++] = 0;
    }
}

static enum outcome read_with_zlib(void)
{
    z_stream stream = {.next_in = (const Bytef *)archive.items,
                       .avail_in = (uInt)archive.length,
                       .next_out = (Bytef *)expected.items,
                       .avail_out = ROOM};
    inflateInit2(&stream, 16 + MAX_WBITS);
    int result = Z_STREAM_END;
    while (result == Z_STREAM_END && stream.avail_in > 0) {
        if (*stream.next_in == 0) {
            stream.next_in++;
            stream.avail_in--;
        } else {
            inflateReset(&stream);
            result = inflate(&stream, Z_NO_FLUSH);
        }
    }
    expected.length = ROOM - stream.avail_out;
    inflateEnd(&stream);
    return result == Z_STREAM_END ? WHOLE : result == Z_DATA_ERROR ? DAMAGED : CUT;
}

static enum outcome read_in_pieces(struct random *random, struct gzip *gzip)
{
    uint32_t most_in = 1U << random_below(random, 17);
    uint32_t most_out = 4U << random_below(random, 16);
    found.length = 0;
    for (size_t at = 0; at < archive.length;) {
        size_t wanted = 1 + random_below(random, most_in);
        struct span piece = {archive.items + at, MIN(wanted, archive.length - at)};
        at += piece.length;
        for (size_t length = 1; length > 0; found.length += length) {
            size_t room = 4 + random_below(random, most_out);
            if (!gzip_read(gzip, &piece, found.items + found.length, MIN(room, ROOM - found.length),
                           &length, &error)) {
                return DAMAGED;
            }
        }
        assert_int_equal(piece.length, 0);
    }
    return gzip_check_end(gzip, &error) ? WHOLE : CUT;
}

TEST(archives_are_read_and_refused_as_zlib_does)
{
    size_t outcomes[3] = {0};
    for (uint64_t seed = 0; seed < 1600; seed++) {
        struct random random = {seed, 0};
        archive.length = 0;
        for (uint32_t members = 1 + random_below(&random, MEMBERS); members > 0; members--) {
            add_member(&random);
        }
        uint32_t place = random_below(&random, (uint32_t)archive.length);
        if (seed % 4 == 1) {
            archive.length = place;
        } else if (seed % 4 == 2) {
            archive.items[place] ^= (char)(1 << random_below(&random, 8));
        }
        for (uint32_t n = seed % 4 == 3 ? 1 + random_below(&random, 12) : 0; n > 0; n--) {
            archive.items[archive.length++] = "\x1f\x8b\x08j"[random_below(&random, 5)];
        }
        struct gzip *gzip = gzip_create(&error);
        enum outcome outcome = read_in_pieces(&random, gzip);
        gzip_destroy(gzip);
        enum outcome wanted = read_with_zlib();
        /* After a flipped bit, either may meet the end before it sees the damage. */
        if (seed % 4 == 2 ? (outcome == WHOLE) != (wanted == WHOLE) : outcome != wanted) {
            fail_msg("seed %d: outcome %d, not %d", (int)seed, outcome, wanted);
        }
        if (outcome == WHOLE) {
            assert_int_equal(found.length, expected.length);
            assert_memory_equal(found.items, expected.items, found.length);
        }
        outcomes[outcome]++;
    }
    assert_true(outcomes[WHOLE] > 200 && outcomes[CUT] > 200 && outcomes[DAMAGED] > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(archives_are_read_and_refused_as_zlib_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
