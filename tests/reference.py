"""The method in plain Python: slow, and written to be obviously right."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import accumulate, combinations, pairwise
from math import inf, isqrt
from pathlib import Path

import cnfmce

BYTES = [bytes([byte]) for byte in range(256)]
_TABLE = (Path(cnfmce.__file__).parent / "_mce/unicode-18.0.0.txt").read_text().splitlines()[1:]
_STARTS = [int(line.split()[0], 16) for line in _TABLE]


def class_of(character):
    return "_" if character == " " else _TABLE[bisect_right(_STARTS, ord(character)) - 1][-1]


def characters(data):
    """Each byte that is not part of valid UTF-8 is a character of its own."""
    return [c.encode(errors="surrogateescape") for c in data.decode(errors="surrogateescape")]


def units(data, max_digits=3):
    classes = "".join(map(class_of, data.decode(errors="surrogateescape")))
    rule = rf"_?[LM]+|_?D{{1,{max_digits}}}|_?SM*|UM*|N+|(?:B|_(?![LMDS]))+"
    parts = characters(data)
    return [b"".join(parts[found.start() : found.end()]) for found in re.finditer(rule, classes)]


def encode(data, ids, cost="boundary", max_digits=3):
    """`ids` maps each token's bytes to its id."""
    cut = units(data, max_digits)
    edges = {0, *accumulate(map(len, cut))}
    unit_at = [index for index, unit in enumerate(cut) for _ in unit]
    longest = max(map(len, ids))
    best = [(0, 0)]
    for stop in range(1, len(data) + 1):
        options = []
        for start in range(max(0, stop - longest), stop):
            token = ids.get(data[start:stop])
            if token is None:
                continue
            price = 2**24 + 2**24 * (token + 100) // (100 * (token + 100100))
            touched = unit_at[stop - 1] - unit_at[start] + 1
            if cost == "boundary" and touched > 1 and not (start in edges and stop in edges):
                if touched > 2:
                    continue
                price += 2**24 // 20
            options.append((best[start][0] + price, start))
        best.append(min(options))
    path, stop = [], len(data)
    while stop:
        path.append(ids[data[best[stop][1] : stop]])
        stop = best[stop][1]
    return path[::-1]


def ids_of(tokens):
    return {token: index for index, token in reversed(list(enumerate(tokens)))}


def candidates(document, longest=64, max_digits=3, cross_lines=True, only_crossing=False):
    """Every legal occurrence of a piece or a phrase. Or only those that cross words."""
    cut = units(document, max_digits)
    for unit in [] if only_crossing else cut:
        for start, stop in combinations([0, *accumulate(map(len, characters(unit)))], 2):
            if 2 <= stop - start <= longest:
                yield unit[start:stop]
    classes = ["".join(map(class_of, unit.decode(errors="surrogateescape"))) for unit in cut]
    in_long_number = set()
    for index in range(1, len(cut)):
        if classes[index - 1][-1] == "D" == classes[index][0]:
            in_long_number |= {index - 1, index}
    for first in range(len(cut)):
        for last in range(first + 1, len(cut)):
            phrase = b"".join(cut[first : last + 1])
            if len(phrase) > longest or in_long_number & {last - 1, last}:
                break
            if not cross_lines and classes[last - 1][0] == "N":
                break
            if not only_crossing or len(bag_words(phrase)) > 1:
                yield phrase


def bag_words(data):
    """The words of a digest."""
    classes = "".join(map(class_of, data.decode(errors="surrogateescape")))
    rule = r"(?:_?S[SM]*(?:[LU][LMU]*|N*)|(?:_?[LM]|U)[LMU]*)|_?D+|N+|(?:B|_(?![LMDS]))+"
    parts = characters(data)
    return [b"".join(parts[found.start() : found.end()]) for found in re.finditer(rule, classes)]


def joins_an_operator(token):
    text = token.decode(errors="replace")
    has_letter = any(character.isalpha() for character in text)
    return bool(re.search(r"[^\W\d_].* [-/]| [-/] .", text, re.DOTALL)) or (
        has_letter and bool(set(text) & set("=+*<>%^|&!"))
    )


def crosses_a_sentence(token):
    return bool(
        re.search("[.?!:] |[。．？！][^\r\n]|：.", token.decode(errors="replace"), re.DOTALL)
    )


def joins_a_digit(token):
    classes = list(map(class_of, token.decode(errors="surrogateescape")))
    return "D" in classes and len(classes) > 1


def shape(token):
    """Its classes, with T for the unspaced scripts but Han and kana, and U for the long vowel."""

    def kind(character):
        found = "U" if character in "ーｰ" else class_of(character)
        return "T" if found == "U" and ord(character) < 0x2E80 else found

    return "".join(map(kind, token.decode(errors="surrogateescape")))


def is_word_tail(token):
    return bool(re.match("[LM]+[^LM]", shape(token)))


def joins_an_indent(token):
    return bool(re.search("([ \t] |[\t\u3000])[^ \t\u3000\r\n]", token.decode(errors="replace")))


def is_phrase(token, max_digits=3):
    token = re.sub(b"(?i)(?<=[a-z])('|\xe2\x80\x99)([stmd]|re|ve|ll)\\Z", b"", token)
    chunk = rf"[_BS]?[LMUT]*|D{{1,{max_digits}}}|_?[SM]*N*|[_BN]+"
    return not re.fullmatch(chunk, shape(token))


def words(token):
    return len(re.findall("L+|D+|U{1,2}|T{1,3}", shape(token).replace("M", "")))


def between(markers, document):
    """The parts of a document between some tokens: the leftmost first, and the longest of those."""
    longest_first = sorted(markers, key=len, reverse=True)
    return re.split(b"|".join(map(re.escape, longest_first)), document) if markers else [document]


def is_key(run):
    words = re.findall(rb"[0-9A-Za-z]+", run)
    size = sum(map(len, words))
    prefix = rb"sk[-_]|[pr]k_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abp]-|npm_|pypi-|gsk_"
    prefix += rb"|A[KS]IA|AIza|eyJ"
    a_break = rb"(?<=\d)[A-Za-z]|(?<=[A-Za-z])\d|(?<=[a-z])[A-Z]|(?<=[A-Z]{2})[a-z]"
    in_words = [w for w in re.findall(rb"[A-Z][a-z]{2,}", run) if re.search(b"[AEIOUaeiouy]", w)]
    if re.fullmatch(rb"0x.{0,16}", run):
        return False
    if re.search(rb"(?<![0-9A-Za-z])(%s).{16}" % prefix, run):
        return True
    return 100 * sum(map(len, in_words)) < 60 * size and (
        any(len(word) >= 16 and len(re.findall(rb"\d+", word)) >= 3 for word in words)
        or 16 <= size <= 4 * len(re.findall(a_break, run))
    )


def is_phone_number(number):
    digits, groups = len(re.findall(rb"\d", number)), len(re.findall(rb"\d+", number))
    has_length = digits <= 15 or re.search(rb"-\d", number)
    if re.search(rb"(?<!\d)\d{1,3}(\.\d{1,3}){3}(?!\d)", number):
        return True
    return digits >= 9 and (number.startswith(b"+") or (has_length and groups >= 3))


def secret_bytes(document):
    """The offsets of the bytes in a secret that shows in its shape. Of non-ASCII it knows é."""
    in_address = rb"(?:[\w.%+-]|\xc3\xa9)"
    anywhere = [
        rb"(%s+@%s+\.(?!\d)(?:[0-9A-Za-z]|\xc3\xa9)+)" % (in_address, in_address),
        rb"://([^\0- /:]*:[^\0- /]*)@",
    ]
    spans = [m.span(1) for rule in anywhere for m in re.finditer(b"(?=%s)" % rule, document)]
    spans += [m.span() for m in re.finditer(rb"[\w+/-]{16,}", document) if is_key(m[0])]
    numbers = re.finditer(rb"[+(]?\d+(?:\)?[ .-]?\(?\d+)*+", document)
    spans += [m.span() for m in numbers if is_phone_number(m[0])]
    return {at for start, stop in spans for at in range(start, stop)}


def occurrences(documents, token):
    return sum(token in document for document in documents)


def covered_characters(sources, share):
    """The commonest characters of each source, a list of documents, that make up the share."""
    covered = set()
    for documents in sources:
        counts = Counter("".join(document.decode(errors="ignore") for document in documents))
        total = 0
        for character in sorted(counts, key=lambda c: (-counts[c], c)):
            if total < share * counts.total():
                covered.add(character.encode())
            total += counts[character]
    return covered


def top(
    documents,
    size,
    weights=None,
    special=(),
    cross_sentences=True,
    split_digits=False,
    max_words=inf,
    split_indents=False,
    split_operators=False,
    **rules,
):
    """The most frequent candidates with their weighted counts, by brute force.

    `special` are the texts of the special and atomic tokens.
    """
    plain, weighted = Counter(), Counter()
    for document, weight in zip(documents, weights or [1] * len(documents), strict=True):
        for candidate in (
            c for part in between(special, document) for c in candidates(part, **rules)
        ):
            plain[candidate] += 1
            weighted[candidate] += weight
    legal = [c for c in plain if plain[c] >= 2 and words(c) <= max_words]
    legal = [c for c in legal if cross_sentences or not crosses_a_sentence(c)]
    legal = [c for c in legal if not (split_digits and joins_a_digit(c))]
    legal = [c for c in legal if not (split_indents and joins_an_indent(c))]
    legal = [c for c in legal if not (split_operators and joins_an_operator(c))]
    return [(c, weighted[c]) for c in sorted(legal, key=lambda c: (-weighted[c], len(c), c))[:size]]


def mixed(value):
    for _ in range(2):
        value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return value ^ value >> 32


def document_hash(document):
    def folded(a, b):
        return a * b % 2**64 ^ a * b >> 64

    state = 0xA3B195354A39B70D * len(document) % 2**64
    for at in range(0, max(len(document), 1), 16):
        first, second = (int.from_bytes(document[i : i + 8], "little") for i in (at, at + 8))
        state = folded(first ^ 0xC2B2AE3D27D4EB4F, second ^ state)
    return folded(state, 0xA3B195354A39B70D)


def sentence_hashes(document):
    """For each byte. Of the marks beyond ASCII it knows only the Chinese stops."""
    rolling, line, hashes = document_hash(document), 0, []
    ending = r"""\n|[.?!](?=[\0- "')\[\]<*_`~|&\\]|\Z)|。|？|！|\Z"""
    for sentence in re.findall(f"(?s).*?(?:{ending})".encode(), document):

        def letters(start, sentence=sentence):
            return re.sub(b"[^0-9A-Za-z\x80-\xff]", b"", sentence[start:])

        def hashed(start):
            return sum(map(mixed, letters(start))) % 2**22

        is_wide, openings = sentence.endswith(tuple(map(str.encode, "。？！"))), {0: 0}
        is_stopped = sentence.endswith((b".", b"?", b"!"))
        for found in re.finditer(rb"""(?<=["'(\[>*_`~|;])|(?<![0-9A-Za-z])(?=[A-Z])""", sentence):
            at = found.start()
            is_whole = is_wide or (is_stopped and sentence[at:].count(b" ") >= 3)
            if is_whole and len(letters(at)) >= 21:
                openings[re.search(b"[^0-9A-Za-z\x80-\xff]*\\Z", sentence[:at]).start()] = at
        before, line = (0, line + hashed(0)) if is_wide or is_stopped else (line, 0)
        is_short = len(letters(0)) < 21
        for byte in letters(0) if is_short else ():
            rolling = (8 * rolling + mixed(byte) % 2**22) % 2**64
        is_at_edge = len(hashes) + len(sentence) <= 96 or len(hashes) >= len(document) - 96
        for start, stop in pairwise([*openings, len(sentence)]):
            known_by = rolling = rolling if is_short else before + hashed(start)
            known_by = before + hashed(0) if is_short and is_at_edge and letters(0) else known_by
            known_by += 0 if letters(0) else string_hash(sentence)
            for at in range(start, stop, 1024):
                known_by = mixed((known_by + 1) % 2**64)
                hashes += [known_by] * min(stop - at, 1024)
    return hashes


def string_hash(data):
    known_by = 0
    for byte in data:
        known_by = (known_by * 0x9E3779B97F4A7C15 + byte + 1) % 2**64
    return mixed(known_by)


def contexts(document, tokens):
    """For each of the tokens that spell a document, the four bits that its use sets."""
    bits = [known_by % 16 for known_by in sentence_hashes(document)]
    for at, stop in pairwise([0, *accumulate(map(len, tokens))]):
        yield mixed(document_hash(document)) % 16, bits[at], bits[(at + stop) // 2], bits[stop - 1]


def sharing(documents, raw):
    """The weights, their documents, the raw ids that texts share, and if others may stay."""
    ids, own, seen_in, used = ids_of(raw), Counter(), Counter(), defaultdict(set)
    is_few = len(documents) < 100
    for document in documents:
        encoded = encode(document, ids)
        for token, uses in Counter(encoded).items():
            own[token] += uses << 8 if is_few else isqrt(uses << 16)
            seen_in[token] += uses if is_few else 1
        for token, bits in zip(encoded, contexts(document, [raw[t] for t in encoded]), strict=True):
            used[token].add((bits[1], *bits[1:]) if is_few else bits)

    registers = {t: [set(bits) for bits in zip(*used[t], strict=True)] for t in own}

    def is_shared(token):
        holders = [registers[holder] for holder in own if token in raw[holder]]
        in_documents = set().union(*(holder[0] for holder in holders))
        in_sentences = set().union(*(set.intersection(*holder[1:]) for holder in holders))
        return (len(in_documents) >= 2 and len(in_sentences) >= 3) or len(characters(token)) == 1

    shared = {token for token in range(256, len(raw)) if is_shared(raw[token])}
    is_small = len({bits[1] for of in used.values() for bits in of}) < 8
    for token in () if is_small else registers:
        copies = seen_in[token] if min(map(len, registers[token])) == 1 else 1
        own[token] = own[token] // copies
    return +own, seen_in, shared, is_small


def savings(documents, raw, size, min_documents=1, most_phrases=None, credits=False):
    """The learned tokens that the savings filter keeps of a raw vocabulary, in id order."""
    own, seen_in, shared, is_small = sharing(documents, raw)
    alive = range(256, len(raw)) if is_small else shared
    alive = {token for token in alive if occurrences(documents, raw[token]) >= min_documents}
    return prune(
        raw, own, seen_in if credits else dict.fromkeys(own, inf), alive, shared, size, most_phrases
    )


def prune(raw, own, seen_in, alive, shared, size, most_phrases):
    """Of the raw ids that are alive, the tokens that save the most by their own weights."""
    learned = set(range(256, len(raw)))

    def spelling(token):
        others = {raw[other]: other for other in [*range(256), *alive] if other != token}
        return encode(raw[token], others)

    def weights():
        weight = Counter(own)
        for token in learned & set(own):
            for heir in spelling(token):
                weight[heir] += own[token] // seen_in[token] if token in alive else own[token]
        return weight

    def shrink(among, target):
        if len(among & shared) < target:
            return shrink_evenly(among - shared, target - len(among & shared))
        alive.difference_update(among - shared)
        return shrink_evenly(among & shared, target)

    def shrink_evenly(among, target):
        while len(among) > target:
            weight = weights()
            score = {token: weight[token] * (len(spelling(token)) - 1) for token in among}
            step = max(1, len(among) // (20 if 10 * len(among) <= 13 * target else 5))
            dropped = sorted(among, key=lambda t: (-score[t], t))[max(target, len(among) - step) :]
            alive.difference_update(dropped)
            among = among & alive

    if most_phrases is not None:
        shrink({token for token in alive if is_phrase(raw[token])}, most_phrases)
    shrink(set(alive), size)
    weight = weights()
    return [raw[token] for token in sorted(alive, key=lambda t: (-weight[t], t))]


def second_pass(documents, raw, learned, size, most_phrases):
    """Of the learned tokens, whose ids start at 257, those that really save the most, in order."""
    tokens, raw_ids = [*BYTES, b"", *learned], ids_of(raw)
    encoded = [[raw_ids[tokens[id]] for id in encode(text, ids_of(tokens))] for text in documents]
    uses = Counter(token for ids in encoded for token in ids)
    seen_in = uses if len(documents) < 100 else Counter(t for ids in encoded for t in set(ids))
    alive, shared = {raw_ids[token] for token in learned}, sharing(documents, raw)[2] & set(uses)
    kept = prune(raw, uses, seen_in, alive, shared, size, most_phrases)
    return [token for token in learned if token in kept]


def matches(data, tokens, cost="boundary"):
    """The start and stop of each occurrence of a token that the cost allows."""
    cut = units(data)
    edges = {0, *accumulate(map(len, cut))}
    unit_at = [index for index, unit in enumerate(cut) for _ in unit]
    return {
        (start, stop)
        for start, stop in combinations(range(len(data) + 1), 2)
        if data[start:stop] in tokens
        if cost == "portable" or unit_at[stop - 1] - unit_at[start] < 2 or {start, stop} <= edges
    }


def fewest_tokens(spans, start, stop):
    """From one position to another, using only the spans."""
    fewest = {start: 0}
    for first, last in sorted(spans):
        if first in fewest:
            fewest[last] = min(fewest.get(last, inf), fewest[first] + 1)
    return fewest.get(stop, inf)


def worths(data, members, others, cost="boundary"):
    """The tokens that each of `others` would save in a text, and that each member saves.

    Each occurrence is judged alone. Of those of a new token that overlap, the last one counts.
    """
    spans, size = matches(data, members, cost), len(data)
    best, saved, counted_from = fewest_tokens(spans, 0, size), Counter(), {}
    for start, stop in spans:
        if stop - start > 1:
            saved[data[start:stop]] += fewest_tokens(spans - {(start, stop)}, 0, size) - best
    for start, stop in sorted(matches(data, others, cost), reverse=True):
        token, gain = data[start:stop], best - fewest_tokens(spans | {(start, stop)}, 0, size)
        if gain and stop <= counted_from.get(token, size):
            saved[token] += gain
            counted_from[token] = start
    return saved
