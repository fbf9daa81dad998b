"""Read a context, which may be text, tokens or ids, as the ids that the next token follows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gradgram.errors import GradgramError
from gradgram.options.estimating import MAX_ORDER
from gradgram.runtime.arrays import Array, Ids
from gradgram.text.spans import NO_MARKERS
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import START, Vocabulary

Context = str | Sequence[str] | Sequence[int] | Array


class ContextReader:
    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._vocabulary, self._unknown = tokenizer, vocabulary, tokenizer.unknown(vocabulary)
        self._opening = [vocabulary.start] if tokenizer.framing.opening else []

    def ids(self, context: Context) -> Ids:
        """Unless the model is of a stream, a context begins a sequence."""
        if isinstance(context, str):
            text = self._tokenizer.clean_one(context)
            if self._opening:
                text = text.rpartition("\n")[2]
                text = text if self._tokenizer.verbatim else text.lstrip()
            ids = self._vocabulary.ids(self._tokenizer.split(text, NO_MARKERS).tokens, self._unknown).tolist()
        else:
            try:
                ids = [self._id(token) for token in context[-MAX_ORDER:]]
            except (TypeError, LookupError):
                raise GradgramError(f"A context cannot be {context!r:.60}. Give text, or a list of tokens.") from None
        return np.array(self._opening * (self._vocabulary.start not in ids) + ids, np.int32)

    @cached_property
    def _by_token(self) -> dict[object, int]:
        ids: dict[object, int] = {token: index for index, token in enumerate(self._vocabulary)}
        return ids if START in ids and not self._opening else ids | {START: self._vocabulary.start}

    @cached_property
    def _takes_ids(self) -> bool:
        self._tokenizer.check_ids(self._vocabulary)
        return True

    @cached_property
    def _own_start(self) -> int:
        """A tokenizer's own `<s>` opens a sequence as ours does."""
        return self._vocabulary.find(START) if self._opening else -1

    def _id(self, token: object) -> int:
        if isinstance(token, str):
            return self._by_token.get(token, self._unknown)
        if not (isinstance(token, int | np.integer) and self._takes_ids and 0 <= token < self._vocabulary.start):
            raise GradgramError(f"{token!r} is no token's id. Give tokens, or indices into model.vocabulary.")
        return self._vocabulary.start if token == self._own_start else int(token)
