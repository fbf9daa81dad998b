"""The two ways to frame tokens: as sequences between `<s>` and `</s>`, or as one stream with no markers."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Int64s
from gradgram.text.spans import CLOSE, DOCUMENTS, NO_MARKERS, OPEN, SEQUENCES, Spans
from gradgram.text.vocabulary import START, STOP, Vocabulary


class Framing(NamedTuple):
    """All that differs between them. Ask `tokenizer.framing` for the fact, and not for the unit."""

    opening: tuple[str, ...]  # the context of a first token
    closing: tuple[str, ...]  # what is predicted after a last token
    markers: int  # what `spans.split` marks in running text
    document_markers: int  # and where documents are scored apart

    def context_only(self, order: int) -> int:
        """How many of a text's first tokens are not predicted, because they have no whole context."""
        return 0 if self.opening else order - 1


IN_SEQUENCES = Framing((START,), (STOP,), SEQUENCES, SEQUENCES)
AS_STREAM = Framing((), (), NO_MARKERS, DOCUMENTS)


def framed(tokens: Spans, lengths: Int64s, markers: int, skip_literal: bool) -> tuple[Spans, Int64s]:
    """Put markers around sequences of these `lengths`. Returns the spans, and where each sequence starts, and the end.

    With `skip_literal`, a token that is spelled like a marker is left out.
    """
    bounds = np.append(0, lengths.cumsum())
    if skip_literal and len(literal := np.flatnonzero(_literal_markers().ids(tokens) >= 0)):
        tokens = Spans(tokens.data, np.delete(tokens.starts, literal), np.delete(tokens.ends, literal))
        bounds -= literal.searchsorted(bounds)
    if markers == NO_MARKERS:
        return tokens, bounds
    places, values = bounds[:-1], [OPEN]
    if markers == SEQUENCES:
        places, values = bounds.repeat(2)[1:-1], [OPEN, CLOSE]
    starts, ends = (np.insert(edges, places, np.tile(values, len(lengths))) for edges in (tokens.starts, tokens.ends))
    return Spans(tokens.data, starts, ends), bounds + len(values) * np.arange(len(bounds))


@cache
def _literal_markers() -> Vocabulary:
    return Vocabulary.of([START, STOP])
