/* A line of Criteo's in two passes, with no branch on a cell's contents: find all the tabs, and
 * then load four cells into a vector at a time. Nothing outside the line is read. Where the cells
 * do not fill the last vector, it overlaps the one before. */
#include "common/simd/criteo_avx2.h"

#include <immintrin.h>
#include <string.h>
#include <sys/param.h>

enum {
    LANES = 4,
    BLOCK_BYTES = 32,
    CATEGORY_VECTORS = (CRITEO_CATEGORIES + LANES - 1) / LANES,
    TABS = CRITEO_NUMBERS + CRITEO_CATEGORIES,
    PLAIN_BYTES_MAX = 1 + TABS * (1 + CRITEO_CATEGORY_BYTES),
};

typedef uint64_t words __attribute__((vector_size(BLOCK_BYTES)));

/* Row n has the places of the bits that are set in n, each in a byte, from the lowest. */
#define PLACES_1(places) (places), (places) << 8
#define PLACES_2(places) PLACES_1(places), PLACES_1((places) << 8 | 1)
#define PLACES_3(places) PLACES_2(places), PLACES_2((places) << 8 | 2)
#define PLACES_4(places) PLACES_3(places), PLACES_3((places) << 8 | 3)
#define PLACES_5(places) PLACES_4(places), PLACES_4((places) << 8 | 4)
#define PLACES_6(places) PLACES_5(places), PLACES_5((places) << 8 | 5)
#define PLACES_7(places) PLACES_6(places), PLACES_6((places) << 8 | 6)
static const uint64_t BIT_PLACES[256] = {PLACES_7(0ULL), PLACES_7(7ULL)};

static inline uint32_t tabs_in_block(const char *block)
{
    __m256i bytes = _mm256_loadu_si256((const void *)block);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\t')));
}

/* Appends `first` plus the place of each bit that is set. It writes up to 8 more. */
static inline uint16_t *append_places(uint16_t *places, uint32_t bits, size_t first)
{
    __m128i base = _mm_set1_epi16((short)first);
    for (size_t i = 0; i < sizeof bits; i++, bits >>= 8) {
        __m128i found = _mm_cvtepu8_epi16(_mm_loadl_epi64((const void *)&BIT_PLACES[bits & 255]));
        _mm_storeu_si128((void *)places, _mm_add_epi16(found, base));
        base = _mm_add_epi16(base, _mm_set1_epi16(8));
        places += __builtin_popcount(bits & 255);
    }
    return places;
}

static inline size_t find_tabs(struct span line, uint16_t *tabs)
{
    uint16_t *next = tabs;
    size_t at = 0;
    for (; at + BLOCK_BYTES < line.length; at += BLOCK_BYTES) {
        next = append_places(next, tabs_in_block(line.bytes + at), at);
    }
    size_t last = line.length - BLOCK_BYTES;
    next = append_places(next, tabs_in_block(line.bytes + last) >> (at - last), at);
    return (size_t)(next - tabs);
}

static inline words load(const uint64_t *from)
{
    return (words)_mm256_loadu_si256((const void *)from);
}

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The 8 bytes that start `shift` bytes from each of four places. */
static inline words words_at(const char *text, const uint16_t *places, ptrdiff_t shift)
{
    return (words){word_at(text + places[0] + shift), word_at(text + places[1] + shift),
                   word_at(text + places[2] + shift), word_at(text + places[3] + shift)};
}

/* Of the four cells that follow these tabs. */
static inline words lengths_after(const uint16_t *tabs)
{
    __m128i gaps = _mm_sub_epi16(_mm_loadl_epi64((const void *)(tabs + 1)),
                                 _mm_loadl_epi64((const void *)tabs));
    return (words)_mm256_cvtepu16_epi64(gaps) - 1;
}

/* Gives each cell's magnitude, and its sign in the top bit. Sets bits of *faults for any other
 * text.
 */
static inline words read_numbers(const char *text, const uint16_t *tabs, words *faults)
{
    words lengths = lengths_after(tabs);
    words cells = words_at(text, tabs, 1);
    words negative = (words)((cells & 255) == '-');
    cells = (cells + (negative & ('0' - '-'))) ^ 0x3030303030303030;
    __m256i digits = _mm256_sllv_epi64((__m256i)cells, (__m256i)(64 - 8 * lengths));
    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    words fours = (words)_mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
    words values =
        (words)_mm256_mul_epu32((__m256i)fours, _mm256_set1_epi64x(10000)) + (fours >> 32);
    *faults |= (words)_mm256_subs_epu8(digits, _mm256_set1_epi8(9)) | (lengths + 7) >> 4 |
               (negative & (words)(values == 0));
    return values | negative << 63;
}

static inline words times(words bits, uint64_t factor)
{
    __m256i swapped = _mm256_set1_epi64x((long long)(factor << 32 | factor >> 32));
    words crossed = (words)_mm256_mullo_epi32((__m256i)bits, swapped);
    words low = (words)_mm256_mul_epu32((__m256i)bits, _mm256_set1_epi64x((uint32_t)factor));
    return low + (crossed << 32) + (crossed & 0xffffffff00000000);
}

/* The first category of the v-th vector. */
static inline size_t first_category(size_t v)
{
    return MIN(v * LANES, CRITEO_CATEGORIES - LANES);
}

/* Turns cells of 8 bytes into their category_key(): XXH3 for that length, and then hash_mix(). Each
 * stage takes all the vectors, so that their multiplications overlap. */
static inline void hash_cells(words *bits, const uint64_t *flips)
{
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        words keyed = (words)_mm256_shuffle_epi32((__m256i)bits[v], _MM_SHUFFLE(2, 3, 0, 1)) ^
                      load(flips + first_category(v));
        bits[v] = keyed ^ (keyed << 49 | keyed >> 15) ^ (keyed << 24 | keyed >> 40);
    }
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        bits[v] = times(bits[v], 0x9fb21c651e98df25);
    }
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        bits[v] = times(bits[v] ^ ((bits[v] >> 35) + CRITEO_CATEGORY_BYTES), 0x9fb21c651e98df25);
    }
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        bits[v] ^= bits[v] >> 28;
        bits[v] = times(bits[v] ^ bits[v] >> 30, 0xbf58476d1ce4e5b9);
    }
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        bits[v] = times(bits[v] ^ bits[v] >> 27, 0x94d049bb133111eb);
    }
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        bits[v] ^= bits[v] >> 31;
    }
}

static inline void read_categories(const struct criteo_tables *tables, const char *text,
                                   const uint16_t *tabs, uint64_t *keys, words *faults)
{
    words cells[CATEGORY_VECTORS];
    words empty[CATEGORY_VECTORS];
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        words lengths = lengths_after(tabs + first_category(v));
        cells[v] = words_at(text, tabs + first_category(v) + 1, -CRITEO_CATEGORY_BYTES);
        empty[v] = (words)(lengths == 0);
        words unusual = (words)_mm256_cmpgt_epi8(_mm256_set1_epi8('0'), (__m256i)cells[v]);
        *faults |= (unusual | (lengths ^ CRITEO_CATEGORY_BYTES)) & ~empty[v];
    }
    hash_cells(cells, tables->flips);
    for (size_t v = 0; v < CATEGORY_VECTORS; v++) {
        __m256i missing = (__m256i)load(tables->empty_keys + first_category(v));
        _mm256_storeu_si256((void *)(keys + first_category(v)),
                            _mm256_blendv_epi8((__m256i)cells[v], missing, (__m256i)empty[v]));
    }
}

bool criteo_parse_avx2(const struct criteo_tables *tables, struct span line, uint64_t *numbers,
                       uint64_t *keys)
{
    uint16_t tabs[PLAIN_BYTES_MAX + 8];
    TRY(line.length > TABS && line.length <= PLAIN_BYTES_MAX && find_tabs(line, tabs) == TABS);
    tabs[TABS] = (uint16_t)line.length;

    words faults = {0};
#pragma GCC unroll 4
    for (size_t next = 0; next < CRITEO_NUMBERS; next += LANES) {
        size_t n = MIN(next, CRITEO_NUMBERS - LANES);
        _mm256_storeu_si256((void *)(numbers + n),
                            (__m256i)read_numbers(line.bytes, tabs + n, &faults));
    }
    read_categories(tables, line.bytes, tabs + CRITEO_NUMBERS, keys, &faults);
    return _mm256_testz_si256((__m256i)faults, (__m256i)faults);
}
