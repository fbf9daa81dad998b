"""Which symbols belong to a word, so that what a reader sees as one word is one token. docs/text.md has examples."""

import re

import numpy as np

from gradgram.runtime.arrays import Bytes
from gradgram.runtime.kernels import inline
from gradgram.text.characters import ALONE, DIGIT, SPACE, SYMBOL, character

_INSIDE, _LEADS, _LEADS_DIGIT, _TRAILS, _OPENS, _STOPS_ADDRESS, _ENDS_ADDRESS = (1 << bit for bit in range(7))
_SYMBOLS = {
    _INSIDE: "'-.:/@&=\\$^~·°‐‑–־׳״",  # between letters or digits: don't, 7:30pm, AT&T
    _LEADS: "#@/-+.*~\\:;=",  # one or two before a word: #tag, --flag, :-D
    _LEADS_DIGIT: "'<>−€¥₹",  # '90s, <3
    _TRAILS: "+#/*-°€",  # C++, pre- and post-war
    _OPENS: '([{"“„«‘',  # a word can start straight after it
    _STOPS_ADDRESS: '"<>',
    _ENDS_ADDRESS: "/#=)-+",  # any other symbol at the end of a URL belongs to the sentence
}
_ROLES = np.zeros(max(map(ord, "".join(_SYMBOLS.values()))) + 2, np.uint8)
for _role, _symbols in _SYMBOLS.items():
    _ROLES[list(map(ord, _symbols))] |= _role

_SPACE, _NEWLINE, _QUOTE, _APOSTROPHE, _LEFT, _RIGHT, _COMMA, _HYPHEN, _DOT, _SLASH = b" \n\"'(),-./"
_COLON, _LESS, _GREATER, _QUESTION, _BACKSLASH, _UNDERSCORE, _ZERO, _NINE = b":<>?\\_09"
_CURLY, _JOINER, _FLAG_A, _FLAG_Z = map(ord, "’\u200d🇦🇿")
_REACH = 500  # bytes: the most that a rule looks at around a symbol, which keeps the cost linear

# Each pattern starts with a literal, which `re` finds quickly.
_CURLY_APOSTROPHE = re.compile(r"’(?:(?=\w)|(?<=\w’))")
_CLOSING_QUOTE = re.compile(r"(‘\w[^‘’\n\0]*?)'(?!\w)")


def straightened(text: str) -> str:
    """The text with one spelling of the apostrophe. A curly quotation keeps its closing mark."""
    if "’" in text:
        text = _CURLY_APOSTROPHE.sub("'", text)
        text = _CLOSING_QUOTE.sub(r"\1’", text) if "‘" in text else text
    return text.replace("ʼ", "'")


@inline
def _can(point: int, role: int) -> bool:
    return bool(_ROLES[min(point, len(_ROLES) - 1)] & role)


@inline
def _in_word(byte: int, kinds: Bytes) -> bool:
    return byte >= 0x80 or kinds[byte] >= DIGIT


@inline
def _closed_by(data: Bytes, at: int, closer: int, kinds: Bytes) -> int:
    """The byte after `closer`, if only ASCII letters and digits come before it; else 0."""
    while data[at] < 0x80 and kinds[data[at]] >= DIGIT:
        at += 1
    return at + 1 if data[at] == closer else 0


@inline
def _closes_quotation(data: Bytes, at: int, kinds: Bytes) -> bool:
    """Whether the last such mark on the line, apart from those inside words, opens a quotation."""
    for before in range(at - 1, max(at - _REACH, -1), -1):
        if data[before] == _NEWLINE or data[before] == 0:
            break
        if data[before] == data[at] and not (_in_word(data[before - 1], kinds) and _in_word(data[before + 1], kinds)):
            return data[before + 1] > _SPACE and not _in_word(data[before - 1], kinds)
    return False


@inline
def _address_end(data: Bytes, at: int, kinds: Bytes) -> int:
    """Where a URL or a path ends: at white space, less the punctuation and brackets of the sentence around it."""
    end, depth = at + 1, 0
    while True:
        point, width, kind = character(data, at, kinds)
        depth += (point == _LEFT) - (point == _RIGHT)
        at += width
        quoting = _can(point, _STOPS_ADDRESS) or (point >= 0x80 and kind <= ALONE)
        if kind <= SPACE or depth < 0 or quoting:
            return end
        if kind > ALONE or _can(point, _ENDS_ADDRESS):
            end = at


@inline
def word_goes_on(data: Bytes, start: int, at: int, kinds: Bytes) -> int:
    """A word that began at `start` meets a symbol. Returns the byte that it goes on to, or 0 if it ends here."""
    point, width, _ = character(data, at, kinds)
    following, _, next_kind = character(data, at + width, kinds)
    after_digit = _ZERO <= data[at - 1] <= _NINE
    address = point == _COLON and ((following == _SLASH) | (following == _BACKSLASH))
    if point == _SLASH or (point == _QUESTION and next_kind >= DIGIT):  # after a dot, as in example.com/a?b=1
        for before in range(max(start, at - _REACH), at):
            address |= data[before] == _DOT
    if address:
        return _address_end(data, at, kinds)
    if point == _LEFT:
        return _closed_by(data, at + 1, _RIGHT, kinds)  # friend(s)
    if next_kind >= DIGIT and _can(point, _INSIDE):
        belongs = True
    elif point == _COMMA:
        belongs = after_digit and next_kind == DIGIT  # 1,000
    elif point == _DOT:
        belongs = at - 2 > start and data[at - 2] == _DOT and not after_digit and following != _DOT  # Ph.D.
    elif point == _APOSTROPHE or (point == _QUOTE and after_digit):
        belongs = following != point and not _closes_quotation(data, at, kinds)  # dogs', 12"
    else:
        belongs = _can(point, _TRAILS) and not (point == _HYPHEN and following == _HYPHEN)  # a dash is no hyphen
    return at + width if belongs else 0


@inline
def symbol_goes_on(data: Bytes, start: int, before: int, kinds: Bytes) -> tuple[int, bool]:
    """The byte that a token that starts with a symbol goes on to, and whether it is the start of a word.

    `before` is the first character of the token that it touches, or a space.
    """
    point, width, _ = character(data, start, kinds)
    at = start + width
    following, next_width, next_kind = character(data, at, kinds)
    if _FLAG_A <= point <= _FLAG_Z and _FLAG_A <= following <= _FLAG_Z:
        return at + next_width, False
    end = _closed_by(data, at + (following == _SLASH), _GREATER, kinds) if point == _LESS else 0
    if end:
        return end, False  # <unk>, </s>
    if before == _SPACE:  # a group of symbols between spaces, as in :-( or ->
        end = at
        while end < start + _REACH and data[end] < 0x80 and (kinds[data[end]] == SYMBOL or data[end] == _UNDERSCORE):
            end += 1
        if point < 0x80 and character(data, end, kinds)[2] <= SPACE:
            return end, False
    if before != _SPACE and not _can(before, _OPENS):
        return at, False
    if _can(point, _LEADS) and _can(following, _LEADS) and _in_word(data[at + 1], kinds) and data[at + 1] < 0x80:
        return at + 1, True
    return at, (_can(point, _LEADS) and next_kind >= DIGIT) or (_can(point, _LEADS_DIGIT) and next_kind == DIGIT)


@inline
def joins_emoji(mark: int, next_kind: int) -> bool:
    """A zero-width joiner makes one emoji of two."""
    return mark == _JOINER and next_kind == SYMBOL


@inline
def word_went_on(data: Bytes, at: int, kinds: Bytes) -> int:
    """`word_goes_on` by the rules of version 1, which kept only don't, well-known and 3.14 whole."""
    point, width, _ = character(data, at, kinds)
    next_kind = character(data, at + width, kinds)[2]
    in_word = ((point == _APOSTROPHE) | (point == _HYPHEN) | (point == _CURLY)) and next_kind >= DIGIT
    in_number = ((point == _COMMA) | (point == _DOT)) and next_kind == DIGIT and _ZERO <= data[at - 1] <= _NINE
    return at + width if in_word or in_number else 0
