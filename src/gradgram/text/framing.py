"""The two ways to frame tokens: as sequences between `<s>` and `</s>`, or as one stream with no markers."""

from typing import NamedTuple

from gradgram.text.spans import DOCUMENTS, NO_MARKERS, SEQUENCES
from gradgram.text.vocabulary import START, STOP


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
