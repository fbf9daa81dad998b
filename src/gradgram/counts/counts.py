"""The counts of a whole corpus."""

from gradgram.counts.windows import stretches
from gradgram.errors import GradgramError
from gradgram.runtime.workspace import Workspace
from gradgram.text.corpus import Corpus
from gradgram.tree.shards import Shards, batch_size
from gradgram.tree.tree import Tree


def holds_ngram(corpus: Corpus, order: int) -> bool:
    return len(corpus) > corpus.tokenizer.framing.context_only(order)


class Counts(Tree):
    """The tree of a corpus's own windows."""

    def __init__(self, corpus: Corpus, order: int, work: Workspace) -> None:
        if not holds_ngram(corpus, order):
            raise GradgramError(f"A stream of {len(corpus)} tokens holds no {order}-gram. Lower `order`, or add text.")
        self.corpus = corpus
        batches = stretches(corpus, order, batch_size(len(corpus), order, work))
        super().__init__(Shards(batches, len(corpus), order, len(corpus.vocabulary), work), work)
