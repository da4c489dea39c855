/* The dynamic programme of costing.pxi for a group of 16 positions at once, in AVX-512.
 *
 * Each lane of a vector is one position, and each *slot* holds one edge for every position. A token
 * may start inside the group, so the slots are applied again and again until no cost falls any more
 * (Bellman-Ford). That takes one round for each token of the longest best path in the group.
 *
 * Costs have 32 bits here, enough for 256 tokens. Inside a group they count from the position before
 * it, which has the cost ORIGIN. With tokens of up to 64 bytes, no cost in reach is more than 65
 * tokens away from that.
 *
 * Only these functions are compiled for AVX-512, and they are called only where the processor has it.
 */

#include <stddef.h>

#include "costs.h"

enum { GROUP = 16, LONGEST_FOR_VECTORS = 64, HISTORY = 128 };

/* The last positions' costs (modulo 2^32) and start codes, by the offset of the byte before each. */
typedef struct {
    uint32_t costs[HISTORY];
    int32_t codes[HISTORY];
} History;

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f")))
#define VECTOR_STEP static inline __attribute__((always_inline)) AVX512
#define ORIGIN (72 * ONE_TOKEN)
#define NEVER_CHOSEN (96 * ONE_TOKEN) /* from the cheapest start, still dearer than single bytes */

enum { ROWS_AHEAD = 64, MOST_OF_A_GROUP = 12 };
enum { MOST_SLOTS = (LONGEST_FOR_VECTORS / (ROW_WORDS - 1) + 1) * ROW_WORDS };

typedef __m512i Vector;

typedef struct {
    Vector edge;
    Vector start;  /* 0-15 is a position of the group before, 16-31 one of this group */
    Vector weight; /* all that the token adds to the cost at its start */
} Slot;

typedef struct {
    ptrdiff_t offset;    /* of the group's first byte in the block */
    Vector origin_cost;  /* History's cost of the position before the group, in every lane */
    Vector costs_before; /* of the group before, counted from ORIGIN */
    Vector codes_before, start_codes, end_codes;
} Group;

static int has_avx512(void) { return __builtin_cpu_supports("avx512f"); }

VECTOR_STEP Vector all(int64_t value) { return _mm512_set1_epi32((int32_t)value); }
VECTOR_STEP Vector add(Vector a, Vector b) { return _mm512_add_epi32(a, b); }
VECTOR_STEP Vector subtract(Vector a, Vector b) { return _mm512_sub_epi32(a, b); }
VECTOR_STEP Vector last_lane(Vector a) { return _mm512_permutexvar_epi32(all(GROUP - 1), a); }

VECTOR_STEP Vector lengths_of(Vector edges) { return _mm512_andnot_si512(edges, all(LENGTH_MASK)); }

VECTOR_STEP Vector running_sums(Vector values) {
    const Vector zero = _mm512_setzero_si512();
    values = add(values, _mm512_alignr_epi32(values, zero, GROUP - 1));
    values = add(values, _mm512_alignr_epi32(values, zero, GROUP - 2));
    values = add(values, _mm512_alignr_epi32(values, zero, GROUP - 4));
    return add(values, _mm512_alignr_epi32(values, zero, GROUP - 8));
}

/* The base cost plus the penalty, by code, for up to three units. More units cost the same as three. */
VECTOR_STEP Vector penalties_for(int boundary) {
    int32_t table[GROUP] = {0};
    for (int code = UNIT_STEP; boundary && code < 3 * UNIT_STEP; code++) {
        if (code % UNIT_STEP != STARTS_A_UNIT + ENDS_A_UNIT)
            table[code] = code < 2 * UNIT_STEP ? STRADDLE_PENALTY : NEVER_CHOSEN;
    }
    return add(_mm512_loadu_si512(table), all(ONE_TOKEN));
}

/* Load the rows of 16 tokens and transpose them, so that words[k] holds word k of each. */
VECTOR_STEP void load_rows(const uint32_t *edges, const uint32_t *tokens, Vector *words) {
    const Vector low_halves = _mm512_setr_epi64(0, 1, 4, 5, 8, 9, 12, 13);
    const Vector high_halves = _mm512_setr_epi64(2, 3, 6, 7, 10, 11, 14, 15);
    Vector quarters[2][4];
    for (int half = 0; half < 2; half++) {
        Vector pairs[4];
        for (int i = 0; i < 4; i++) {
            const uint32_t *first = edges + (size_t)tokens[8 * half + i] * ROW_WORDS;
            const uint32_t *second = edges + (size_t)tokens[8 * half + i + 4] * ROW_WORDS;
            pairs[i] = _mm512_inserti64x4(
                _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)first)),
                _mm256_loadu_si256((const __m256i *)second), 1);
        }
        for (int i = 0; i < 2; i++) {
            Vector a = i ? _mm512_unpackhi_epi32(pairs[0], pairs[1])
                         : _mm512_unpacklo_epi32(pairs[0], pairs[1]);
            Vector b = i ? _mm512_unpackhi_epi32(pairs[2], pairs[3])
                         : _mm512_unpacklo_epi32(pairs[2], pairs[3]);
            quarters[half][2 * i] = _mm512_unpacklo_epi64(a, b);
            quarters[half][2 * i + 1] = _mm512_unpackhi_epi64(a, b);
        }
    }
    for (int k = 0; k < 4; k++) {
        words[k] = _mm512_permutex2var_epi64(quarters[0][k], low_halves, quarters[1][k]);
        words[k + 4] = _mm512_permutex2var_epi64(quarters[0][k], high_halves, quarters[1][k]);
    }
}

/* Find where each edge starts and what it costs. One that starts before the two groups becomes an
 * edge from the origin, whose weight makes up the difference. */
VECTOR_STEP Slot make_slot(Vector edge, const Group *group, const History *history, Vector penalties) {
    const Vector ends = _mm512_setr_epi32(16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31);
    Vector start = subtract(ends, lengths_of(edge));
    Vector code = _mm512_permutex2var_epi32(group->codes_before, start, group->start_codes);
    Vector weight = _mm512_srli_epi32(edge, LENGTH_BITS);
    __mmask16 is_far = _mm512_cmplt_epi32_mask(start, all(0));
    if (__builtin_expect(is_far, 0)) {
        Vector place = _mm512_and_si512(add(start, all(group->offset - GROUP)), all(HISTORY - 1));
        Vector cost = _mm512_mask_i32gather_epi32(group->origin_cost, is_far, place, history->costs, 4);
        code = _mm512_mask_i32gather_epi32(code, is_far, place, history->codes, 4);
        weight = add(weight, subtract(cost, group->origin_cost));
        start = _mm512_mask_mov_epi32(start, is_far, all(GROUP - 1));
    }
    code = add(code, group->end_codes);
    Vector as_three_units = _mm512_or_si512(_mm512_and_si512(code, all(UNIT_STEP - 1)), all(2 * UNIT_STEP));
    Vector penalty = _mm512_permutexvar_epi32(_mm512_min_epu32(code, as_three_units), penalties);
    return (Slot){edge, start, add(weight, penalty)};
}

/* Fill the slots with all the edges of a group, longest first. Return how many slots that takes. */
VECTOR_STEP int fill_slots(
    const uint32_t *edges, const uint32_t *tokens, const Group *group, const History *history,
    Vector penalties, Slot *slots
) {
    uint32_t linked[GROUP];
    for (int count = ROW_WORDS;; count += ROW_WORDS) {
        Vector words[ROW_WORDS];
        load_rows(edges, tokens, words);
        Vector last = words[ROW_WORDS - 1];
        __mmask16 is_link = _mm512_test_epi32_mask(last, all(LINK));
        words[ROW_WORDS - 1] = _mm512_mask_mov_epi32(last, is_link, words[ROW_WORDS - 2]);
        for (int k = 0; k < ROW_WORDS; k++)
            slots[count - ROW_WORDS + k] = make_slot(words[k], group, history, penalties);
        if (!is_link || count == MOST_SLOTS)
            return count;
        /* A position whose list has ended reads the same row again, which changes nothing. */
        _mm512_storeu_si512(
            linked, _mm512_mask_sub_epi32(_mm512_loadu_si512(tokens), is_link, last, all(LINK)));
        tokens = linked;
    }
}

VECTOR_STEP Vector cost_by_slot(const Slot *slot, Vector costs_before, Vector costs) {
    return add(_mm512_permutex2var_epi32(costs_before, slot->start, costs), slot->weight);
}

/* Go on from each position by any number of single bytes, which would take a round each. */
VECTOR_STEP Vector with_byte_runs(Vector costs, Vector by_bytes) {
    const Vector none = all(INT32_MAX);
    Vector extra = subtract(costs, by_bytes);
    extra = _mm512_min_epi32(extra, _mm512_alignr_epi32(extra, none, GROUP - 1));
    extra = _mm512_min_epi32(extra, _mm512_alignr_epi32(extra, none, GROUP - 2));
    extra = _mm512_min_epi32(extra, _mm512_alignr_epi32(extra, none, GROUP - 4));
    extra = _mm512_min_epi32(extra, _mm512_alignr_epi32(extra, none, GROUP - 8));
    /* Lanes past the text's end may overflow. Their costs must still only fall, or the rounds never end. */
    return _mm512_min_epu32(costs, add(extra, by_bytes));
}

/* One round: each position takes the cheapest of its edges, given the costs so far. */
VECTOR_STEP Vector with_one_token(const Slot *slots, int count, Vector costs_before, Vector costs) {
    Vector lowered = costs;
    for (const Slot *row = slots; row < slots + count; row += ROW_WORDS) {
        Vector least[ROW_WORDS];
        for (int k = 0; k < ROW_WORDS; k++)
            least[k] = cost_by_slot(row + k, costs_before, costs);
        for (int width = ROW_WORDS / 2; width > 0; width /= 2)
            for (int k = 0; k < width; k++)
                least[k] = _mm512_min_epu32(least[k], least[k + width]);
        lowered = _mm512_min_epu32(lowered, least[0]);
    }
    return lowered;
}

VECTOR_STEP Vector least_costs(const Slot *slots, int count, Vector costs_before) {
    const Slot *longest = slots, *last_byte = slots + count - 1;
    int lone_bytes = __builtin_popcount(_mm512_cmpeq_epi32_mask(longest->edge, last_byte->edge));
    int is_mostly_bytes = lone_bytes >= MOST_OF_A_GROUP; /* as in an untrained script */
    Vector by_bytes = running_sums(last_byte->weight);
    Vector costs = add(all(ORIGIN), by_bytes);
    for (;;) {
        Vector lowered = with_one_token(slots, count, costs_before, costs);
        if (!_mm512_cmpneq_epi32_mask(lowered, costs))
            return costs;
        costs = is_mostly_bytes ? with_byte_runs(lowered, by_bytes) : lowered;
    }
}

/* Of the edges that give each position its cost, the longest. */
VECTOR_STEP Vector best_edges(const Slot *slots, int count, Vector costs_before, Vector costs) {
    Vector best = slots[0].edge;
    for (int row = count - ROW_WORDS; row >= 0; row -= ROW_WORDS) {
        for (int k = ROW_WORDS - 1; k >= 0; k--) {
            const Slot *slot = slots + row + k;
            __mmask16 wins = _mm512_cmpeq_epi32_mask(cost_by_slot(slot, costs_before, costs), costs);
            best = _mm512_mask_mov_epi32(best, wins, slot->edge);
        }
    }
    return best;
}

VECTOR_STEP Group group_at(ptrdiff_t offset, const uint8_t *unit_ends, const History *history) {
    ptrdiff_t before = (offset + HISTORY - GROUP) % HISTORY;
    Vector costs_before = _mm512_loadu_si512(history->costs + before);
    Vector codes_before = _mm512_loadu_si512(history->codes + before);
    Vector origin_cost = last_lane(costs_before);
    Vector ends_unit = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(unit_ends + offset)));
    Vector steps = _mm512_mullo_epi32(ends_unit, all(UNIT_STEP));
    Vector origin_units = _mm512_andnot_si512(all(UNIT_STEP - 1), last_lane(codes_before));
    Vector units = subtract(running_sums(steps), origin_units); /* times UNIT_STEP */
    return (Group){
        .offset = offset,
        .origin_cost = origin_cost,
        .costs_before = add(subtract(costs_before, origin_cost), all(ORIGIN)),
        .codes_before = codes_before,
        .start_codes = subtract(_mm512_mullo_epi32(ends_unit, all(STARTS_A_UNIT)), units),
        .end_codes = add(subtract(units, steps), _mm512_mullo_epi32(ends_unit, all(ENDS_A_UNIT))),
    };
}

/* Write the length of the best last token for each position of a block. The arrays must reach
 * ROWS_AHEAD + 2 * GROUP beyond `size`, and only a text's last block may be no multiple of HISTORY. */
static AVX512 void cost_block_avx512(
    const uint32_t *edges, const uint32_t *longest_tokens, const uint8_t *unit_ends, ptrdiff_t size,
    int boundary, History *history, uint16_t *best_lengths
) {
    const Vector penalties = penalties_for(boundary);
    Slot slots[MOST_SLOTS];
    for (ptrdiff_t offset = 0; offset < size; offset += GROUP) {
        for (int i = 0; i < GROUP; i++)
            __builtin_prefetch(edges + (size_t)longest_tokens[offset + ROWS_AHEAD + i] * ROW_WORDS);
        Group group = group_at(offset, unit_ends, history);
        int count = fill_slots(edges, longest_tokens + offset, &group, history, penalties, slots);
        /* The usual count is compiled apart, so that its slots stay in registers. */
        Vector costs = count == ROW_WORDS
            ? least_costs(slots, ROW_WORDS, group.costs_before)
            : least_costs(slots, count, group.costs_before);
        Vector lengths = lengths_of(best_edges(slots, count, group.costs_before, costs));
        _mm256_storeu_si256((__m256i *)(best_lengths + offset), _mm512_cvtepi32_epi16(lengths));
        costs = add(subtract(costs, all(ORIGIN)), group.origin_cost);
        _mm512_storeu_si512(history->costs + offset % HISTORY, costs);
        _mm512_storeu_si512(history->codes + offset % HISTORY, group.start_codes);
    }
}

#else

#include <stdlib.h>

static int has_avx512(void) { return 0; }

#define cost_block_avx512(...) abort()

#endif
