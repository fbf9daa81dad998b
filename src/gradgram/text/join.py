"""Join ids back into text. Words get the spaces that a writer would give them."""

from functools import cached_property

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Bytes, Ids, Int32s
from gradgram.runtime.kernels import copy_bytes, kernel
from gradgram.text.characters import ALONE, FLAG, SYMBOL, word_kinds
from gradgram.text.spans import CHARACTERS, OLD_WORDS, WORDS
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import Vocabulary

# A token's glue: no space before it; none after it; it opens or closes a double or a single quotation; no space
# between two of it; none around two of it either.
_BEFORE, _AFTER, _DOUBLE, _SINGLE, _REPEATS, _DASH = 1, 2, 4, 8, 16, 32
_SPACE = ord(" ")
_PUNCTUATION = {
    ".,;:!?)]}%…।،؟°": _BEFORE,
    "([{¿¡$£#": _AFTER,
    "—": _BEFORE | _AFTER,
    '"“«»': _DOUBLE,
    "„": _DOUBLE | _AFTER,
    "”": _DOUBLE | _BEFORE,
    "'‘": _SINGLE,
    "‚": _SINGLE | _AFTER,
    "’": _SINGLE | _BEFORE,
}
# The old rules cut words at these symbols. Today's leave them alone only between spaces, and -- alone is one token.
_BY_MODE = {OLD_WORDS: {"/@\\": _BEFORE | _AFTER}, WORDS: {"#": _REPEATS, "-": _DASH}}


@kernel
def _spell(ids: Ids, text: Bytes, starts: Int32s, ends: Int32s, glue: Bytes, out: Bytes) -> int:
    """An id past the vocabulary's ends a text, and becomes a NUL. One comes last."""
    at, quoted, last, tight = 0, 0, -1, True  # `quoted` has the kinds of quotation that are open
    for index in range(len(ids)):
        token = ids[index]
        if token >= len(glue):
            out[at] = 0
            at, quoted, last, tight = at + 1, 0, -1, True
            continue
        flags = int(glue[token])
        quote = flags & (_DOUBLE | _SINGLE)
        if quote:
            if not flags & (_BEFORE | _AFTER):
                flags |= _BEFORE if quoted & quote else _AFTER
            quoted = (quoted & ~quote) if flags & _BEFORE else (quoted | quote)
        if flags & _DASH and (token == last or token == ids[index + 1]):
            flags |= _BEFORE | _AFTER
        out[at] = _SPACE
        at += not (tight | ((flags & _BEFORE) > 0) | ((token == last) & ((flags & _REPEATS) > 0)))
        at = copy_bytes(text, starts[token], ends[token] - starts[token], out, at)
        last, tight = token, (flags & _AFTER) > 0
    return at


class Joiner:
    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._vocabulary, self._spans = tokenizer, vocabulary, vocabulary.spans()
        self._widths = np.append(self._spans.ends - self._spans.starts + 1, [1, 1])
        self.spaced = tokenizer.mode != CHARACTERS  # whether it is the joiner that puts in the spaces

    @cached_property
    def _glue(self) -> Bytes:
        mode, (text, starts, ends) = self._tokenizer.mode, self._spans
        glue = np.full(len(starts), _BEFORE * (mode == CHARACTERS), np.uint8)
        if mode in _BY_MODE:
            kinds = word_kinds(False)
            single = (ends - starts == 1) | (mode == OLD_WORDS)
            glue[single & (text[starts] < 0x80) & (kinds[text[starts]] == SYMBOL)] = _REPEATS
            wide = np.flatnonzero(text[starts] >= 0xE0)
            points = np.array([ord(self._vocabulary[index][:1] or " ") for index in wide.tolist()], np.int64)
            full_width = ((points >= 0x3000) & (points < 0x3040)) | ((points > 0xFF00) & (points < 0xFF66))
            kind = kinds[np.minimum(points, len(kinds) - 1)]
            glue[wide[(kind == ALONE) | (full_width & (kind == SYMBOL))]] = _BEFORE | _AFTER
            glue[wide[((kind == SYMBOL) & ~full_width) | ((kind == FLAG) & (mode == OLD_WORDS))]] = _REPEATS
            for marks, flags in (_PUNCTUATION | _BY_MODE[mode]).items():
                ids = self._vocabulary.ids(list(marks))
                glue[ids[ids >= 0]] = flags
        return glue

    def join(self, ids: Ids) -> list[str]:
        """The texts in `ids`, each of which ends with `padding`."""
        if subwords := self._tokenizer.subwords:
            texts = np.split(ids, np.flatnonzero(ids == self._vocabulary.padding) + 1)[:-1]
            tokens = ([self._vocabulary[index] for index in text[:-1].tolist()] for text in texts)
            return [subwords.join(text, special=self._tokenizer.own_ids) for text in tokens]
        out = np.empty(int(self._widths[ids].sum()) + 8, np.uint8)
        joined = out[: _spell(ids, *self._spans, self._glue, out)].tobytes().decode("utf-8", "replace").split("\0")[:-1]
        if len(joined) != np.count_nonzero(ids == self._vocabulary.padding):  # a token holds a NUL
            raise DamagedModelError
        return joined
