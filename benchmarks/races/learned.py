"""Learned smoothing, against KenLM's plain Kneser-Ney and against plain descent."""

from races.core import Race, count, kenlm_build

LEARNED = "--tokens space --smoothing learned"
TRAIN = "gradgram train @tinyshakespeare.txt --order 3"

RECIPES: dict[str, str] = {}

RACES = [
    Race(
        "learned: large, order 5",
        count("@large.txt", 5, options=LEARNED),
        {"lmplz + build_binary": kenlm_build("@large.txt", 5)},
    ),
    Race(
        "learned: Penn Treebank, order 5",
        count("@ptb.txt", 5, options=LEARNED),
        {"our Kneser-Ney": count("@ptb.txt", 5)},
    ),
    Race("learned: train on Shakespeare, order 3", f"{TRAIN} -o %ours.gg", {"--plain": f"{TRAIN} --plain -o %peer.gg"}),
]
