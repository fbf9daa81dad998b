"""Show what the classes share: a few common words, each with the words that are most like it."""

import numpy as np

from gradgram.estimate.learned.classes import Classes
from gradgram.text.corpus import Corpus
from gradgram.text.vocabulary import STOP, UNKNOWN

_SHOWN, _EACH = 8, 5
_COMPARED = 1000  # of the commonest words
_FUNCTION_SHARE = 0.6  # about this much of a text is its function words and punctuation, which are its commonest


def _interest(token: str) -> int:
    """Words are more worth showing than punctuation, and long ones more than short ones or headings."""
    word = token.lstrip("Ġ▁")  # how subword tokenizers mark a space
    return 0 if not word.isalpha() else 1 if len(word) < 4 or word.isupper() else 2


def alike(classes: Classes, corpus: Corpus) -> dict[str, list[str]]:
    """Words are alike if they belong to the same classes and are followed by the same classes."""
    by_count = np.argsort(-corpus.counts, kind="stable")[:_COMPARED]
    is_content = corpus.counts[by_count].cumsum() > _FUNCTION_SHARE * len(corpus)
    tokens = np.array([corpus.vocabulary[token] for token in by_count.tolist()], object)
    real = np.array([token not in (STOP, UNKNOWN) for token in tokens]) & (corpus.counts[by_count] > 0)
    tokens, entry, is_content = tokens[real], classes.entry[by_count[real]], is_content[real]
    vectors = np.sqrt(np.hstack([classes.membership[entry], classes.following[entry]]) / 2)  # of length 1
    # Content words come first, then by count. Each is unlike those before it, so that they show different classes.
    preference = np.array([*map(_interest, tokens)]) + 2 * is_content
    found, likeness = {}, np.zeros(len(tokens))
    choices = np.argsort(-preference, kind="stable")[: max(len(tokens) // 8, _SHOWN)]
    for _ in range(min(_SHOWN, len(choices))):
        word = choices[likeness[choices].argmin()]
        similar = (vectors * vectors[word]).sum(axis=1)  # the Bhattacharyya coefficient
        likeness = np.maximum(likeness, similar)
        likeness[word], similar[word] = np.inf, -1
        found[tokens[word]] = tokens[np.argsort(-similar, kind="stable")[: min(_EACH, len(tokens) - 1)]].tolist()
    return found
