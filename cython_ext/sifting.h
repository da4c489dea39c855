/* Sifting 16 bytes at a time for the few that secrets.pxi must look at.
 *
 * These are the vectors of GCC and Clang, which become SSE2 or NEON instructions.
 */
#include <stdint.h>
#include <string.h>

typedef uint8_t Sixteen __attribute__((vector_size(16)));

static inline Sixteen sixteen_at(const uint8_t *text) {
    Sixteen bytes;
    memcpy(&bytes, text, sizeof bytes);
    return bytes;
}

/* For each byte: 1 if a key may hold it, and 2 if it is worth a look. It reads two bytes before. */
static inline void sift_sixteen(const uint8_t *text, uint8_t *flags) {
    Sixteen byte = sixteen_at(text);
    Sixteen a = sixteen_at(text - 2) | 32, b = sixteen_at(text - 1) | 32, c = byte | 32;
    Sixteen is_figure = (Sixteen)(byte - '0' < 10);
    Sixteen in_key = is_figure | (Sixteen)(
        (c - 'a' < 26) | (byte == '_') | (byte == '-') | (byte == '+') | (byte == '/'));
#define ENDS(three) ((a == (uint8_t)three[0]) & (b == (uint8_t)three[1]) & (c == (uint8_t)three[2]))
    Sixteen worth_a_look = is_figure | (Sixteen)(
        (byte == '@') | (byte == ':')
        | ENDS("ass") | ENDS("pwd") | ENDS("ecr") | ENDS("key") | ENDS("oke")); /* of NAME_WORDS */
#undef ENDS
    Sixteen both = (in_key & 1) | (worth_a_look & 2);
    memcpy(flags, &both, sizeof both);
}
