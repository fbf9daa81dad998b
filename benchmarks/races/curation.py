"""Filtering a data set, against a loop over `sentencepiece` and `kenlm`; and reading many small files."""

import json
from pathlib import Path

from jobs import kenlm_model, lines, save, timed

from races.core import KENLM, Race, lmplz

BOTH = (*KENLM, "sentencepiece")
LIMIT = 400  # a perplexity

RECIPES = {
    "sp.model": "job curation.train_pieces @part.txt OUT",
    "part.pieces.txt": "job curation.pieces @sp.model @part.txt OUT",
    "pieces5.arpa": lmplz("@part.pieces.txt", 5, "OUT", "-S 1G --discount_fallback"),
    "pieces5.bin": "build_binary @pieces5.arpa OUT",
    "pieces5.gg": "gradgram convert @pieces5.arpa OUT --tokens @sp.model",
    "ten-thousand": "job curation.scatter @rest.txt 10000 OUT",
    "hundred-thousand": "job curation.scatter @rest.txt 100000 OUT",
}


def processor(model):
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_file=model)


def train_pieces(text, out):
    import sentencepiece

    with Path(out).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(input=text, model_writer=file, vocab_size=16_000, minloglevel=2)


def pieces(model, text, out):
    save(out, map(" ".join, processor(model).encode_as_pieces(lines(text))))


def scatter(text, files, out):
    Path(out).mkdir()
    for number, line in enumerate(lines(text)[: int(files)]):
        save(Path(out, f"{number}.txt"), [" ".join(line.split()[:10])])


def loop(model, records, out, pieces_model=None):
    """One pass, with a fixed limit, as CCNet scores a document: line by line."""
    model, split = kenlm_model(model), pieces_model and processor(pieces_model).encode_as_pieces

    def good(line):
        log = tokens = 0
        for text in json.loads(line)["text"].split("\n"):
            words = split(text) if split else text.split()
            log, tokens = log + model.score(" ".join(words) if split else text), tokens + len(words) + 1
        return 10 ** (-log / tokens) <= LIMIT

    return timed(lambda: save(out, filter(good, lines(records))))


def filtering():
    for name, model, extra, needs in (("SentencePiece", "pieces5", " @sp.model", BOTH), ("words", "part5", "", KENLM)):
        peer = {" + ".join(needs[::-1]) + " loop": f"job curation.loop @{model}.bin @rest.jsonl %peer.jsonl{extra}"}
        for option in (f"--max-perplexity {LIMIT}", "--keep 0.33"):
            ours = f"gradgram filter @{model}.gg @rest.jsonl {option} -o %ours.jsonl"
            yield Race(f"filter: {name}, {option}", ours, peer, needs)


RACES = [
    *filtering(),
    Race(
        "files: 100,000 of one line",
        "gradgram count @hundred-thousand -o %ours.gg",
        {"our 10,000": "gradgram count @ten-thousand -o %ours.gg"},
    ),
]
