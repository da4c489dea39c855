# In how many different documents and sentences each token is used, so that copies count once.
#
# Each byte of a text has a "context": two numbers below 16, which its sentence and its document
# hash to. Each token has four registers of 16 bits. A use sets its document's bit in the first,
# and in the others those of the sentences that hold its first, middle and last byte. Registers are
# merged by OR, so any partitioning gives the same.
#
# A sentence is known by its letters and digits. One that ends in punctuation may have been pasted
# after other words, so any capitalised word or opening mark may be its start: a byte is known by the text
# from the last such place before it. What ends a line without punctuation, as the fields of a log
# do, is known by that whole line. A short sentence, such as a closing brace, is known by what
# comes before it, and at the start of a passage by its document. But near either end of a document
# it is known by its own letters, since it may be a letterhead or a signature.

cdef enum:
    REGISTER_BITS = 16
    CONTEXT_BITS = 4        # of the sentence, below those of the document
    SHIFT_FOR_A_LETTER = 3  # of the rolling hash, which so forgets all but 64 / 3 of them
    FEWEST_LETTERS = 21     # in bytes, of a sentence that is known by itself
    FEWEST_SPACES = 3       # in one that is pasted after other words
    LONGEST_SENTENCE = 1024  # each further stretch of this size counts as another
    EDGE_BYTES = 96         # at each end of a document
    MOST_OPENINGS = 256
    END_OF_ALPHABETS = 0x590
    COUNT_BITS = 21         # a sum of BYTE_SUMS holds the letters, the spaces, and then a hash

cdef enum:  # the columns of the table
    REGISTERS, TOKEN_LENGTH

cdef enum:  # what a byte can be, as bits
    MAY_END = 1
    OPENING_MARK = 2
    CAPITAL_LETTER = 4
    MAY_CLOSE = 8

cdef str STOPS = "。？！।॥؟۔։።။។"  # which end a sentence whatever follows
cdef uint8_t SENTENCE_ROLES[256]
cdef uint8_t LETTER_SHIFTS[256]
cdef uint64_t BYTE_SUMS[256]
cdef uint8_t WIDE_ROLES[0x10000]  # of the characters beyond ASCII, by code point


cdef void fill_sentence_tables():
    roles = {MAY_END: "\n.?!" + STOPS, OPENING_MARK: "\"'([>*_`~|;“„«「『（：", MAY_CLOSE: "\"')[]<*_`~|&\\”’“»」』"}
    for role, characters in roles.items():
        for character in characters:
            if character.isascii():
                SENTENCE_ROLES[ord(character)] |= role
            else:  # its last byte asks for a closer look
                SENTENCE_ROLES[bytes(reversed(character.encode()))[0]] |= MAY_END
                WIDE_ROLES[ord(character)] |= role
    for byte in range(256):
        if byte >= ASCII_CHARACTERS or chr(byte).isalnum():
            LETTER_SHIFTS[byte] = SHIFT_FOR_A_LETTER
            BYTE_SUMS[byte] = finish_hash(byte) << 2 * COUNT_BITS | 1
        if byte <= ord(" "):
            SENTENCE_ROLES[byte] |= MAY_CLOSE
        if ord("A") <= byte <= ord("Z"):
            SENTENCE_ROLES[byte] |= CAPITAL_LETTER
    for point in range(ASCII_CHARACTERS, END_OF_ALPHABETS):  # Latin, Greek, Cyrillic and Armenian
        if chr(point).isupper():
            WIDE_ROLES[point] |= CAPITAL_LETTER
            SENTENCE_ROLES[chr(point).encode()[0]] |= CAPITAL_LETTER
    BYTE_SUMS[ord(" ")] = 1 << COUNT_BITS


fill_sentence_tables()

cdef struct Opening:  # a place where a sentence may start
    Py_ssize_t at
    uint64_t sum  # of the bytes before it

cdef struct Sentence:
    Py_ssize_t start, stop, opening_count
    Py_ssize_t body_start, body_stop  # its passage, less what lies at its document's edges
    uint64_t sum
    uint64_t line     # the hashes of the sentences before it in its line
    uint64_t rolling  # what a short sentence after it is known by
    int ending
    Opening openings[MOST_OPENINGS]

cdef enum:  # endings
    NO_PUNCTUATION, SPACED_SCRIPT, ANY_SCRIPT


cdef inline uint64_t count_in(uint64_t sum, int field) noexcept nogil:
    return sum >> field * COUNT_BITS & (1 << COUNT_BITS) - 1


cdef inline int wide_role(
    const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t end, int size
) noexcept nogil:
    """Of the character at `at`, if it has this size."""
    cdef uint32_t point = 0
    return WIDE_ROLES[point] if read_character(text, at, end, &point) == size else 0


cdef inline int role_of_last(const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    if stop - 3 >= start and text[stop - 3] >= 0xE0:
        return wide_role(text, stop - 3, stop, 3)
    return wide_role(text, stop - 2, stop, 2) if stop - 2 >= start else 0


cdef inline bint may_close(const uint8_t[::1] text, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    if at == end or text[at] < ASCII_CHARACTERS:
        return at == end or SENTENCE_ROLES[text[at]] & MAY_CLOSE
    return (wide_role(text, at, end, 2) | wide_role(text, at, end, 3)) & MAY_CLOSE


cdef void read_sentence(const uint8_t[::1] text, Py_ssize_t end, Sentence *sentence) noexcept nogil:
    cdef Py_ssize_t at = sentence.stop
    cdef size_t count = 0
    cdef uint64_t sum = 0
    cdef int role
    cdef uint8_t byte
    sentence.start, sentence.ending = at, NO_PUNCTUATION
    while at < end:
        byte = text[at]
        at, role, sum = at + 1, SENTENCE_ROLES[byte], sum + BYTE_SUMS[byte]
        if not role & (MAY_END | OPENING_MARK | CAPITAL_LETTER):
            continue
        if is_continuation(byte):
            role = role_of_last(text, sentence.start, at) & ~CAPITAL_LETTER
        elif byte >= ASCII_CHARACTERS:
            if at - 1 == sentence.start or text[at - 2] != ord(" "):
                continue
            role = wide_role(text, at - 1, end, 2) & CAPITAL_LETTER
        if role & MAY_END and (byte == ord("\n") or byte >= ASCII_CHARACTERS or may_close(text, at, end)):
            if byte != ord("\n"):
                sentence.ending = SPACED_SCRIPT if byte < ASCII_CHARACTERS else ANY_SCRIPT
            break
        if role & OPENING_MARK:
            sentence.openings[count % MOST_OPENINGS] = Opening(at, sum)
            count += 1
        elif role & CAPITAL_LETTER and at - 1 > sentence.start and not BYTE_ROLES[text[at - 2]] & ALPHANUMERIC:
            sentence.openings[count % MOST_OPENINGS] = Opening(at - 1, sum - BYTE_SUMS[byte])
            count += 1
    sentence.stop, sentence.opening_count, sentence.sum = at, count, sum


cdef inline void put_context(
    uint8_t[::1] contexts, Py_ssize_t start, Py_ssize_t stop, uint64_t hash, int of_document
) noexcept nogil:
    cdef Py_ssize_t size
    while start < stop:
        size, hash = min(stop - start, <Py_ssize_t>LONGEST_SENTENCE), finish_hash(hash + 1)
        memset(&contexts[start], of_document | hash % REGISTER_BITS, size)
        start += size


cdef void put_sentence(
    const uint8_t[::1] text, Sentence *sentence, int of_document, uint8_t[::1] contexts
) noexcept nogil:
    cdef Py_ssize_t at, number = sentence.opening_count, stop = sentence.stop
    cdef Py_ssize_t oldest = max(number - MOST_OPENINGS, 0)
    cdef uint64_t sum, hash = sentence.sum >> 2 * COUNT_BITS
    cdef Opening opening
    sentence.line += hash
    if sentence.ending == NO_PUNCTUATION:
        hash, sentence.line = sentence.line, 0
    if count_in(sentence.sum, 0) < FEWEST_LETTERS:
        for at in range(sentence.start, stop):
            sentence.rolling = (sentence.rolling << LETTER_SHIFTS[text[at]]) + (BYTE_SUMS[text[at]] >> 2 * COUNT_BITS)
        if not count_in(sentence.sum, 0):
            hash = sentence.rolling + hash_span(text, sentence.start, stop)
        elif sentence.body_start < stop and sentence.start < sentence.body_stop:
            hash = sentence.rolling
        put_context(contexts, sentence.start, stop, hash, of_document)
        return
    sentence.rolling = hash
    while sentence.ending != NO_PUNCTUATION and number > oldest:
        number -= 1
        opening = sentence.openings[number % MOST_OPENINGS]
        sum = sentence.sum - opening.sum
        if opening.at >= stop or count_in(sum, 0) < FEWEST_LETTERS:
            continue
        if sentence.ending == ANY_SCRIPT or count_in(sum, 1) >= FEWEST_SPACES:
            # A token of the first word may hold the space and the marks before it.
            while opening.at > sentence.start and not LETTER_SHIFTS[text[opening.at - 1]]:
                opening.at -= 1
            put_context(contexts, opening.at, stop, sum >> 2 * COUNT_BITS, of_document)
            if stop == sentence.stop:
                sentence.rolling = sum >> 2 * COUNT_BITS
            stop = opening.at
    put_context(contexts, sentence.start, stop, hash, of_document)


def find_contexts(
    const uint8_t[::1] data not None, const int64_t[::1] starts not None,
    const int64_t[::1] stops not None, const int64_t[::1] groups not None,
    const uint64_t[::1] document_hashes not None,
):
    """The context of each byte of some passages, which `groups` gather into documents."""
    cdef Py_ssize_t document, passage
    cdef Sentence sentence
    cdef int of_document
    cdef uint8_t[::1] contexts = np.zeros(data.shape[0], np.uint8)
    check_parts(starts, stops, groups, data.shape[0])
    if document_hashes.shape[0] != groups.shape[0] - 1:
        raise ValueError("each document needs a hash")
    with nogil:
        for document in range(groups.shape[0] - 1):
            of_document = finish_hash(document_hashes[document]) % REGISTER_BITS << CONTEXT_BITS
            for passage in range(groups[document], groups[document + 1]):
                sentence.stop, sentence.rolling = starts[passage], document_hashes[document]
                sentence.line = 0
                sentence.body_start = starts[passage] + EDGE_BYTES * (passage == groups[document])
                sentence.body_stop = stops[passage] - EDGE_BYTES * (passage + 1 == groups[document + 1])
                while sentence.stop < stops[passage]:
                    read_sentence(data, stops[passage], &sentence)
                    put_sentence(data, &sentence, of_document, contexts)
    return contexts.base


cdef inline uint64_t sentence_bit(uint8_t context) noexcept nogil:
    return <uint64_t>1 << context % REGISTER_BITS


cdef inline uint64_t registers_of(uint8_t first, uint8_t middle, uint8_t last) noexcept nogil:
    """For a use, from the contexts of three of its bytes."""
    cdef uint64_t bits = sentence_bit(first >> CONTEXT_BITS) | sentence_bit(first) << REGISTER_BITS
    return bits | sentence_bit(middle) << 2 * REGISTER_BITS | sentence_bit(last) << 3 * REGISTER_BITS


cdef inline uint64_t as_judged(uint64_t bits, bint by_sentences) noexcept nogil:
    """In a source of few documents, the sentence of the last byte stands in for the document."""
    return bits >> REGISTER_BITS << REGISTER_BITS | bits >> 3 * REGISTER_BITS if by_sentences else bits


cdef int check_register_table(
    const uint64_t[:, ::1] table, const uint32_t[::1] ids, const int64_t[::1] offsets
) except -1:
    check_offsets(offsets, ids.shape[0])
    if table.shape[1] != 2 or (ids.shape[0] and np.max(ids) >= table.shape[0]):
        raise ValueError("the table needs two columns and a row for each id")
    return 0


def add_contexts(
    const uint8_t[::1] contexts not None, const int64_t[::1] starts not None,
    const uint32_t[::1] ids not None, const int64_t[::1] id_offsets not None,
    bint by_sentences, uint64_t[:, ::1] table not None,
):
    """Add encoded parts, each with one of the `starts`, to a table of (registers, length) by token."""
    cdef Py_ssize_t part, i, at, size, last_id = ids.shape[0] - 1
    cdef uint64_t bits
    check_register_table(table, ids, id_offsets)
    if starts.shape[0] != id_offsets.shape[0] - 1:
        raise ValueError("each part needs a start")
    with nogil:
        for part in range(starts.shape[0]):
            at = starts[part]
            for i in range(id_offsets[part], id_offsets[part + 1]):
                prefetch(&table[ids[min(i + USES_AHEAD, last_id)], 0])
                size = table[ids[i], <Py_ssize_t>TOKEN_LENGTH]
                if not 0 <= at < at + size <= contexts.shape[0]:
                    raise ValueError("the ids do not spell the parts")
                bits = registers_of(contexts[at], contexts[at + size // 2], contexts[at + size - 1])
                table[ids[i], <Py_ssize_t>REGISTERS] |= as_judged(bits, by_sentences)
                at += size


def add_registers(
    const uint32_t[::1] ids not None, const int64_t[::1] offsets not None,
    const uint64_t[:, ::1] factors not None, bint by_sentences, uint64_t[:, ::1] table not None,
):
    """As `add_contexts`, for words. Each has a register of documents and one of sentences."""
    cdef Py_ssize_t word, i
    cdef uint64_t bits
    check_register_table(table, ids, offsets)
    check_factors(factors, offsets.shape[0] - 1)
    with nogil:
        for word in range(offsets.shape[0] - 1):
            bits = (<const Factors *>&factors[word, 0]).registers
            bits |= bits >> REGISTER_BITS << 2 * REGISTER_BITS | bits >> REGISTER_BITS << 3 * REGISTER_BITS
            for i in range(offsets[word], offsets[word + 1]):
                table[ids[i], <Py_ssize_t>REGISTERS] |= as_judged(bits, by_sentences)
