"""The kinds of character that tokenising tells apart."""

from functools import cache

import numpy as np

from gradgram.runtime.arrays import Bytes

ASCII_SPACE = " \t\n\v\f\r"
ODD_SPACE = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # Unicode's rest

END, BREAK, SPACE, SYMBOL, ALONE, FLAG, MARK, DIGIT, LETTER = range(9)  # an ALONE character is a token by itself
_PATTERNS = {
    LETTER: r"[\p{L}\p{Pc}]",
    DIGIT: r"\p{N}",
    ALONE: r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\uff70\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
    FLAG: r"[\U0001f1e6-\U0001f1ff]",  # half of one
    MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}]",
}


def _with_white_space(kinds: Bytes, white_space: str) -> Bytes:
    kinds[[point for point in map(ord, white_space) if point < len(kinds)]] = SPACE
    kinds[[0, ord("\n"), -1]] = END, BREAK, MARK
    return kinds


def spacing_kinds(white_space: str) -> Bytes:
    """The kind of each code point, where all but white space is a letter. The last entry stands for all later ones."""
    return _with_white_space(np.full(max(map(ord, white_space)) + 2, LETTER, np.uint8), white_space)


@cache
def word_kinds(only_ascii: bool) -> Bytes:
    """The kind of each code point. The last entry stands for all later ones, which are tags and selectors."""
    import regex  # it takes a while to load

    points = np.arange(128 if only_ascii else 0x34000, dtype=np.uint32)
    characters = points.tobytes().decode("utf-32-le", "surrogatepass")
    kinds = np.full(len(points) + 1, SYMBOL, np.uint8)
    for kind, pattern in _PATTERNS.items():
        for run in regex.finditer(pattern + "+", characters):
            kinds[run.start() : run.end()] = kind
    return _with_white_space(kinds, ASCII_SPACE + ODD_SPACE)
