"""The kinds of character that tokenising tells apart, and how to read a character from UTF-8."""

from typing import Any

import numpy as np

from gradgram.runtime.arrays import Bytes
from gradgram.runtime.kernels import inline

ASCII_SPACE = " \t\n\v\f\r"
ODD_SPACE = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # Unicode's rest

# Those from MARK up make words; an ALONE one is a token by itself.
END, BREAK, SPACE, SYMBOL, ALONE, MARK, DIGIT, LETTER = range(8)
PATTERNS = {
    LETTER: r"[\p{L}\p{Pc}]",
    DIGIT: r"\p{N}",
    ALONE: r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\uff70\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]",
    MARK: r"[\p{M}\p{Cf}\p{Emoji_Modifier}]",
}


@inline
def character(data: Bytes, at: int, kinds: Bytes) -> tuple[int, int, int]:
    """The code point at a byte, how many bytes it takes, and its kind. The last kind stands for all later points."""
    point: Any = np.int64(data[at])
    width = 1
    if point >= 0x80:
        width = 2 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0x7F >> width
        for offset in range(1, width):
            point = (point << 6) | (data[at + offset] & 0x3F)
    return point, width, kinds[min(point, len(kinds) - 1)]
