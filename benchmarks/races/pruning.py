"""Pruning, against OpenGrm and against the time that KenLM takes to build the model."""

from races.core import SMALL, Race, count, kenlm_build, lmplz

RECIPES = {
    "ptb5.gg": count("@ptb.txt", 5, "OUT"),
    "ptb5.arpa": lmplz("@ptb.txt", 5, "OUT", SMALL),
    "ptb5.fst": "ngramread --ARPA @ptb5.arpa OUT",
}
SHRINK = "ngramshrink --method=relative_entropy --target_number_of_ngrams=400000"

RACES = [
    Race(
        "prune: Penn Treebank, order 5, to 400,000",
        "gradgram prune @ptb5.gg --ngrams 400000 -o %ours.gg",
        {"ngramshrink": f"{SHRINK} @ptb5.fst %peer.fst"},
    ),
    Race(
        "prune: the same, from ARPA to ARPA",
        "gradgram prune @ptb5.arpa --ngrams 400000 -o %ours.arpa",
        {
            "ngramread, ngramshrink, ngramprint": "ngramread --ARPA @ptb5.arpa %whole.fst && "
            f"{SHRINK} %whole.fst %peer.fst && ngramprint --ARPA %peer.fst %peer.arpa"
        },
    ),
    Race(
        "prune: large, order 5, to a tenth",
        "gradgram prune @large5.gg --ngrams 3160000 -o %ours.gg",
        {"lmplz + build_binary": kenlm_build("@large.txt", 5)},
    ),
    Race("prune: Penn Treebank, order 5, to 2 MB", "gradgram prune @ptb5.gg --size 2M --bits 8 -o %ours.gg", {}),
]
