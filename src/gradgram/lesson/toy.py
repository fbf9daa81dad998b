"""The toy corpus: 4,000 sentences from a grammar small enough to know every probability in it."""

import re
from collections import Counter

import numpy as np

SUBJECTS = ["the farmer", "the dog", "a bird", "the child", "my teacher", "the baby", "a fox", "the cat"]
VERBS = ["chased", "watched", "followed", "found", "heard", "saw"]
OBJECTS = ["the ball", "a fish", "the red bus", "a loud drum", "the old tree", "a small box"]
ADVERBS = ["quickly", "slowly", "today", "again", "at night"]

_SENTENCE = re.compile("({}) ({}) ({})( ({}))? \\.".format(*map("|".join, (SUBJECTS, VERBS, OBJECTS, ADVERBS))))


def sentences() -> list[str]:
    rng, found = np.random.default_rng(0), []
    for _ in range(4000):
        words = [choices[rng.integers(len(choices))] for choices in (SUBJECTS, VERBS, OBJECTS)]
        if rng.random() < 0.6:
            words.append(ADVERBS[rng.integers(len(ADVERBS))])
        found.append(" ".join([*words, "."]))
    return found


def is_grammatical(sentence: str) -> bool:
    return _SENTENCE.fullmatch(sentence) is not None


def openings() -> dict[str, float]:
    """The true probability of each word that can start a sentence."""
    firsts = Counter(subject.split()[0] for subject in SUBJECTS)
    return {word: count / len(SUBJECTS) for word, count in firsts.most_common()}
