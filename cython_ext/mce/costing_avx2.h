/* The dynamic programme of costing.pxi in AVX2, with the row of one position's edges in a vector.
 *
 * The costs of the last NEAR positions stay in two vectors, where a permutation finds the cost at
 * each edge's start. The edge of the last byte is weighed apart, so that the processor can work on
 * two positions at once. On English, one position in 70 has a token longer than NEAR or a second
 * row of edges, and is solved without vectors.
 *
 * Costs have 32 bits here, enough for 128 tokens either way. They count from the start of a *group*
 * of 8 positions. With tokens of up to 64 bytes, no cost in reach is over 65 tokens from there.
 *
 * Only these functions are compiled for AVX2, and they are called only where the processor has it.
 */

#include <stddef.h>
#include <string.h>

#include "costs.h"

enum { GROUP = 8, NEAR = 2 * GROUP, LONGEST_FOR_VECTORS = 64, HISTORY = 128 };

typedef struct {
    uint32_t costs[HISTORY]; /* modulo 2^32, by position modulo HISTORY */
    uint64_t unit_starts;    /* bit n: a unit starts n bytes before the next group */
} History;

static void begin_history(History *history) {
    memset(history->costs + HISTORY - NEAR, 0, NEAR * sizeof(uint32_t));
    history->costs[0] = 0;
    history->unit_starts = 1;
}

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define VECTOR_STEP static inline __attribute__((always_inline)) AVX2
#define NEVER_CHOSEN (2 * NEAR * ONE_TOKEN) /* from any near start, dearer than single bytes */

enum { LAST = ROW_WORDS - 1, SIGN_BIT = 31 };

typedef __m256i Vector;

/* For each position of a group, bit n is about a token of n bytes that ends there. */
typedef struct {
    uint32_t straddles[GROUP];
    uint32_t is_forbidden[GROUP];
} Penalties;

static int has_avx2(void) { return __builtin_cpu_supports("avx2"); }

VECTOR_STEP Vector all(int64_t value) { return _mm256_set1_epi32((int32_t)value); }
VECTOR_STEP Vector lane_numbers(void) { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }
VECTOR_STEP Vector load(const uint32_t *words) { return _mm256_loadu_si256((const Vector *)words); }
VECTOR_STEP void store(uint32_t *words, Vector a) { _mm256_storeu_si256((Vector *)words, a); }
VECTOR_STEP Vector add(Vector a, Vector b) { return _mm256_add_epi32(a, b); }
VECTOR_STEP Vector subtract(Vector a, Vector b) { return _mm256_sub_epi32(a, b); }
VECTOR_STEP Vector least(Vector a, Vector b) { return _mm256_min_epi32(a, b); }
VECTOR_STEP Vector above_lowest_bit(Vector a) { return a ^ subtract(all(0), a); }
VECTOR_STEP Vector preferences(Vector edges) { return _mm256_srli_epi32(edges, LENGTH_BITS); }

VECTOR_STEP Vector load_into_all(const uint32_t *word) {
    return (Vector)_mm256_broadcast_ss((const float *)word);
}

VECTOR_STEP Vector if_negative(Vector test, Vector then, Vector otherwise) {
    return (Vector)_mm256_blendv_ps((__m256)otherwise, (__m256)then, (__m256)test);
}

VECTOR_STEP Vector least_lane(Vector a) {
    a = least(a, _mm256_permute2x128_si256(a, a, 1));
    a = least(a, _mm256_shuffle_epi32(a, _MM_SHUFFLE(1, 0, 3, 2)));
    return least(a, _mm256_shuffle_epi32(a, _MM_SHUFFLE(2, 3, 0, 1)));
}

VECTOR_STEP int length_of(uint64_t edge) { return (uint8_t)~edge; } /* which fits a byte here */

/* A group's flags as bits, with the last flag lowest. */
VECTOR_STEP uint64_t as_bits(const uint8_t *flags) {
    uint64_t bytes;
    memcpy(&bytes, flags, GROUP);
    return bytes * UINT64_C(0x8040201008040201) >> (64 - GROUP);
}

/* Bit n of `unit_starts` says that a unit starts n bytes before the group's end. */
VECTOR_STEP void find_penalties(uint64_t unit_starts, Penalties *penalties) {
    Vector starts = _mm256_srlv_epi32(all(unit_starts), subtract(all(GROUP - 1), lane_numbers()));
    Vector ends_unit = starts & all(1);
    Vector is_whole = starts & subtract(all(0), ends_unit);
    Vector crossed = starts ^ ends_unit;
    Vector crossed_second = crossed & subtract(crossed, all(1));
    Vector single_byte = all(1 << 1); /* its start's cost is not in the vectors yet */
    store(penalties->straddles, above_lowest_bit(crossed) & ~is_whole);
    store(penalties->is_forbidden, (above_lowest_bit(crossed_second) & ~is_whole) | single_byte);
}

/* What each edge of a row adds to the cost at its start, if it ends with byte k of the group. */
VECTOR_STEP Vector weights_of(Vector row, const Penalties *penalties, size_t k) {
    Vector to_sign = row & all(SIGN_BIT); /* is SIGN_BIT - the length */
    Vector straddles = _mm256_sllv_epi32(load_into_all(penalties->straddles + k), to_sign);
    Vector is_forbidden = _mm256_sllv_epi32(load_into_all(penalties->is_forbidden + k), to_sign);
    Vector base = if_negative(straddles, all(ONE_TOKEN + STRADDLE_PENALTY), all(ONE_TOKEN));
    return add(if_negative(is_forbidden, all(NEVER_CHOSEN), base), preferences(row));
}

/* The same under the portable cost. It is never less than the truth for a single byte, whose
 * start's cost is not in the vectors yet. */
VECTOR_STEP Vector portable_weights_of(Vector row) {
    Vector is_byte = _mm256_cmpeq_epi32(row & all(LENGTH_MASK), all(LENGTH_MASK - 1));
    return add(if_negative(is_byte, all(NEVER_CHOSEN), all(ONE_TOKEN)), preferences(row));
}

/* Read a ring of NEAR costs, at the places that the low bits give. */
VECTOR_STEP Vector read_ring(Vector first_half, Vector second_half, Vector places) {
    return if_negative(
        _mm256_slli_epi32(places, SIGN_BIT - __builtin_ctz(GROUP)),
        _mm256_permutevar8x32_epi32(second_half, places),
        _mm256_permutevar8x32_epi32(first_half, places));
}

/* For each position of a group, the greatest length in the low bytes of its lanes, or else 1. */
VECTOR_STEP __m128i longest_of_each(const Vector *lengths) {
    Vector pairs[GROUP / 2], fours[GROUP / 4];
    for (int i = 0; i < GROUP / 2; i++) {
        Vector a = lengths[2 * i], b = lengths[2 * i + 1];
        pairs[i] = _mm256_max_epu8(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    }
    for (int i = 0; i < GROUP / 4; i++) {
        Vector a = pairs[2 * i], b = pairs[2 * i + 1];
        fours[i] = _mm256_max_epu8(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    }
    Vector halves = _mm256_packus_epi32(fours[0] & all(UINT8_MAX), fours[1] & all(UINT8_MAX));
    __m128i low = _mm256_castsi256_si128(halves), high = _mm256_extracti128_si256(halves, 1);
    return _mm_max_epu8(_mm_max_epu8(low, high), _mm_set1_epi16(1));
}

/* The best of any number of edges that end with the byte at `at`: its cost, counted from that at
 * `at` and without the base, above its length. Bit n: a unit starts n bytes before `at`. */
VECTOR_STEP int64_t best_without_vectors(
    const uint32_t *edges, const uint32_t *row, const uint32_t *costs, size_t at,
    uint64_t unit_starts, uint64_t ends_unit
) {
    uint64_t is_whole = unit_starts & -ends_unit, crossed_second = unit_starts & (unit_starts - 1);
    uint64_t straddles = (unit_starts ^ -unit_starts) & ~is_whole;
    uint64_t is_forbidden = (crossed_second ^ -crossed_second) & ~is_whole;
    for (int64_t best = INT64_MAX;; row = edges + (size_t)(row[LAST] - LINK) * ROW_WORDS) {
        for (int k = 0; k < ROW_WORDS; k++) {
            uint32_t edge = row[k] < LINK ? row[k] : row[0];
            int back = length_of(edge) - 1;
            int64_t cost = (int32_t)(costs[(at - back) % HISTORY] - costs[at % HISTORY]);
            cost += (straddles >> back & 1) * STRADDLE_PENALTY;
            cost += (is_forbidden >> back & 1) * UINT32_MAX;
            cost = cost * (1 << LENGTH_BITS) + edge;
            best = cost < best ? cost : best;
        }
        if (row[LAST] < LINK)
            return best;
    }
}

/* Write the length of the best last token for each position of a block. The arrays must reach
 * ROWS_AHEAD beyond `size`, and only a text's last block may be no multiple of HISTORY. */
VECTOR_STEP void cost_groups(
    const uint32_t *edges, const uint32_t *longest_tokens, const uint8_t *unit_ends, size_t size,
    int boundary, History *history, uint16_t *best_lengths
) {
    const Vector first_end = all(1 - LENGTH_MASK); /* an edge + its end gives its start */
    const Vector end_of_lane = add(first_end, lane_numbers());
    Vector origin = all(history->costs[0]);
    Vector winners[GROUP] = {0}; /* the lengths of the edges that give each position its cost */
    /* A group's costs replace those of the group before last, one lane after another. */
    Vector this_group = subtract(load(history->costs + HISTORY - NEAR), origin);
    Vector last_group = subtract(load(history->costs + HISTORY - GROUP), origin);
    for (size_t offset = 0; offset < size; offset += GROUP) {
        size_t count = size - offset < GROUP ? size - offset : GROUP;
        uint64_t old_starts = history->unit_starts;
        uint64_t new_starts = boundary ? as_bits(unit_ends + offset) : 0;
        uint32_t *group_costs = history->costs + offset % HISTORY;
        Vector cost = all(0), end = first_end;
        Penalties penalties;
        history->unit_starts = old_starts << GROUP | new_starts;
        find_penalties(history->unit_starts, &penalties);
#pragma GCC unroll 1
        for (size_t k = 0; k < count; k++, end = add(end, all(1))) {
            size_t at = offset + k;
            __builtin_prefetch(edges + (size_t)longest_tokens[at + ROWS_AHEAD] * ROW_WORDS);
            const uint32_t *row = edges + (size_t)longest_tokens[at] * ROW_WORDS;
            Vector at_starts = read_ring(this_group, last_group, add(load(row), end));
            this_group = if_negative(_mm256_cmpeq_epi32(end_of_lane, end), cost, this_group);
            if (__builtin_expect(length_of(row[0]) <= NEAR && row[LAST] < LINK, 1)) {
                Vector weights =
                    boundary ? weights_of(load(row), &penalties, k) : portable_weights_of(load(row));
                Vector by_edge = add(at_starts, weights);
                Vector byte_weight = add(preferences(load_into_all(row + LAST)), all(ONE_TOKEN));
                cost = least(least_lane(by_edge), add(cost, byte_weight));
                winners[k] = ~load(row) & _mm256_cmpeq_epi32(by_edge, cost);
            } else {
                store(group_costs, add(this_group, origin));
                int64_t best = best_without_vectors(
                    edges, row, history->costs, at, old_starts << k | new_starts >> (GROUP - k),
                    unit_ends[at]);
                cost = add(cost, all((best >> LENGTH_BITS) + ONE_TOKEN));
                winners[k] = all(length_of(best));
            }
        }
        _mm_storeu_si128((__m128i *)(best_lengths + offset), longest_of_each(winners));
        store(group_costs, add(this_group, origin));
        Vector finished = subtract(this_group, cost);
        this_group = subtract(last_group, cost), last_group = finished;
        origin = add(origin, cost);
    }
    history->costs[0] = _mm256_cvtsi256_si32(origin);
}

/* Each cost gets a copy of the loop, so that the portable one spends nothing on penalties. */
static AVX2 void cost_block_avx2(
    const uint32_t *edges, const uint32_t *longest_tokens, const uint8_t *unit_ends, size_t size,
    int boundary, History *history, uint16_t *best_lengths
) {
    if (boundary)
        cost_groups(edges, longest_tokens, unit_ends, size, 1, history, best_lengths);
    else
        cost_groups(edges, longest_tokens, unit_ends, size, 0, history, best_lengths);
}

#else

#include <stdlib.h>

static int has_avx2(void) { return 0; }

#define cost_block_avx2(...) abort()

#endif
