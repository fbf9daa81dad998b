"""Every figure that the lesson quotes, from a run of `train` and its matrix of logits.

The table is small, so `reference.py` samples and counts it. A first run would otherwise wait for the sampler and the
scorer to compile, which takes longer than all the rest.
"""

import math
import shlex
from typing import Any

import numpy as np

import gradgram as gg
from gradgram.lesson import reference, toy
from gradgram.runtime.arrays import Float64s

Figures = dict[str, Any]

READING: dict[str, Any] = {"tokens": "space", "unit": "stream", "closed_vocab": True}
DESCENT: dict[str, Any] = {"optimizer": "gd", "lr": 10, "steps": 3000, "init_scale": 0.1}


def _commands(corpus_file: str) -> list[str]:
    """The commands that write the corpus and repeat the run."""
    options = (f"--{name.replace('_', '-')} {value}" for name, value in (READING | DESCENT).items())
    file, flags = shlex.quote(corpus_file), " ".join(option.removesuffix(" True") for option in options)
    return [f"gradgram lesson --corpus {file}", f"gradgram train {file} {flags}"]


class Lesson:
    """The toy corpus, the run that learns it, and the count tables to compare it with."""

    def __init__(self) -> None:
        self.sentences = toy.sentences()
        self.words = " ".join(self.sentences).split()
        self.run = gg.train(gg.Corpus.from_texts([" ".join(self.words)], **READING), **DESCENT)
        cut = int(0.9 * len(self.words))  # where `train` cuts a stream
        self._training, self._held_out = self.words[:cut], self.words[cut:]
        self._names = list(self.run.vocabulary)
        self._id = {word: index for index, word in enumerate(self._names)}
        self._logits = self.run.matrix()
        self._table = reference.softmax(self._logits)

    def figures(self, corpus_file: str = "toy.txt") -> Figures:
        run = self.run
        return {
            "corpus": {
                "sentences": len(self.sentences),
                "first_lines": self.sentences[:3],
                "tokens": len(self.words),
                "train_pairs": len(self._training) - 1,
                "valid_pairs": len(self._held_out) - 1,
            },
            "vocabulary": len(run.vocabulary),
            "parameters": len(run.vocabulary) ** 2,
            "blind_loss": math.log(len(run.vocabulary)),
            "surprise": [
                {"probability": p, "surprise": -math.log(p), "push": p - 1} for p in (0.01, 0.1, 0.5, 0.9, 0.99)
            ],
            "first_update": self._first_update("red", "bus"),
            "gradient_error": run.gradient_error,
            "history": [run.history[step]._asdict() for step in (0, 1, 10, 50, 100, 200, 500, 1000, 3000)],
            "train_floor": run.train_floor,
            "count_table": run.count_table._asdict(),
            "max_gap": run.gap(),
            "rows": {word: self._likeliest(word) for word in (".", "the", "red", "chased", "saw")},
            "grammar_openings": toy.openings(),
            "samples": [{"seed": seed, "text": self._sample(30, seed)} for seed in (1, 2)],
            "forbidden_share": self._forbidden_share(30),
            "trigram": self._trigram(),
            "commonest": self._commonest(),
            "rates": [self._variant(lr=lr, steps=100) for lr in (0.1, 1, 10, 50, 200)],
            "decays": [self._variant(weight_decay=decay, steps=1500) for decay in (0, 0.001, 0.01)],
            "long_decay": self._variant(weight_decay=0.001),
            "starts": [self._start(run), self._start(run.again(init_scale=3))],
            "mistakes": {
                "undivided": self._variant(lr=run.lr * (len(self._training) - 1), steps=100),
                "memorised": self._memorised(order=10),
                "unshifted_loss": self._unshifted_loss(),
            },
            "grammatical": self._grammatical(),
            "by_position": self._by_position(),
            "reference": reference.__file__,
            "commands": _commands(corpus_file),
        }

    def _first_update(self, context: str, target: str) -> Figures:
        """One cell of the table, through the first step."""
        run, cell = self.run, self._id[target]
        before, after = run.logits(context, step=0), run.logits(context, step=1)
        return {
            "context": context,
            "target": target,
            "share": self._training[:-1].count(context) / (len(self._training) - 1),
            "probability": float(reference.softmax(before[None])[0, cell]),
            "gradient": float(run.gradient(context, step=0)[cell]),
            "logit_before": float(before[cell]),
            "logit_after": float(after[cell]),
        }

    def _commonest(self) -> Figures:
        (((word,), count),) = self.run.commonest(1)
        return {"context": word, "pairs": count, "share": count / (len(self._training) - 1)}

    def _variant(self, **changes: Any) -> Figures:
        run = self.run.again(**changes)
        return {**run.history[-1]._asdict(), **changes, "rises": run.rises}

    @staticmethod
    def _start(run: gg.Run, goal: float = 1.5) -> Figures:
        steps = next(step for step, loss, _ in run.history if loss <= goal)
        return {"init_scale": run.options.init_scale, "loss": run.history[0].train_loss, "goal": goal, "steps": steps}

    def _likeliest(self, context: str) -> dict[str, float]:
        row = self._table[self._id[context]]
        return {self._names[at]: float(row[at]) for at in np.argsort(-row)[:5]}

    def _sample(self, length: int, seed: int) -> str:
        """What the model writes after a full stop."""
        return " ".join(self._names[at] for at in reference.sample(self._logits, self._id["."], length, seed))

    def _pairs(self, words: list[str]) -> tuple[list[int], list[int]]:
        """The row and the column of each pair of some words."""
        ids = [self._id[word] for word in words]
        return ids[:-1], ids[1:]

    def _counted(self, order: int, text: list[str]) -> Float64s:
        return reference.counted_surprises(self._training, text, order, len(self._names))

    def _trigram(self) -> Figures:
        """The trigram's held-out loss, and how much of its lead it wins after each word."""
        bigram, trigram = self._counted(2, self._held_out)[1:], self._counted(3, self._held_out)
        gains, before = (bigram - trigram) / len(trigram), np.array(self._held_out[1:-1])
        after = {word: float(gains[before == word].sum()) for word in ("the", "a", "red", "teacher")}
        return {"valid_loss": float(trigram.mean()), "gain": float(gains.sum()), "gain_after": after}

    def _by_position(self) -> Figures:
        surprises, first = -np.log(self._table[self._pairs(self._held_out)]), np.array(self._held_out[:-1]) == "."
        return {"first_word": float(surprises[first].mean()), "other_words": float(surprises[~first].mean())}

    def _forbidden_share(self, length: int) -> float:
        """The chance that a sample has a pair that the corpus, which has all the grammar's pairs, lacks."""
        pairs, allowed = self._pairs(self.words), np.zeros_like(self._table)
        allowed[pairs] = self._table[pairs]
        return float(1 - np.linalg.matrix_power(allowed, length)[self._id["."]].sum())

    def _chance(self, context: str, phrases: list[str]) -> float:
        """The probability that the next two words open one of these phrases."""
        return float(sum(self._table[self._pairs([context, *phrase.split()[:2]])].prod() for phrase in phrases))

    def _grammatical(self) -> Figures:
        sentences = [sentence + " ." for sentence in self._sample(300_000, seed=0).split(" . ")[:-1]]
        right = list(map(toy.is_grammatical, sentences))
        return {
            "examples": [{"text": text, "grammatical": ok} for text, ok in zip(sentences[:20], right, strict=False)],
            "sentences": len(sentences),
            "share": sum(right) / len(right),
            "subject_first": self._chance(".", toy.SUBJECTS),
            "object_next": self._chance("saw", toy.OBJECTS),
        }

    def _memorised(self, order: int) -> Figures:
        train_loss, valid_loss = (float(self._counted(order, text).mean()) for text in (self._training, self._held_out))
        return {"order": order, "train_loss": train_loss, "valid_loss": valid_loss}

    def _unshifted_loss(self) -> float:
        """Where descent ends if each word's target is that word itself."""
        size = len(self.run.vocabulary)
        return reference.descend(np.zeros((size, size)), np.arange(size), np.arange(size), 500, self.run.lr)[-1]
