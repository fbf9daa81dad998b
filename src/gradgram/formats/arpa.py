"""What the ARPA reader and writer agree on, beyond the format itself."""

import re

ZERO = -99.0  # the log10 that stands for probability 0

_UNSAFE = re.compile(r"\s|<(?=U\+)|\A<(?=s>\Z)", re.ASCII)
_UNSAFE_OR_UNSEEN = re.compile(_UNSAFE.pattern)
_ESCAPE = re.compile(r"<U\+([0-9A-F]{4})>")


def escape(token: str, verbatim: bool) -> str:
    """White space would end a token, so one that holds some spells it as `<U+0020>`.

    A tokenizer's own `<s>` is escaped too.
    A `verbatim` token keeps the white space that is not ASCII, as other tools would give it.
    """
    return (_UNSAFE if verbatim else _UNSAFE_OR_UNSEEN).sub(lambda match: f"<U+{ord(match[0]):04X}>", token)


def unescape(token: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16) or 0xFFFD), token)
