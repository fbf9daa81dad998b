"""The compact file against KenLM's smallest: a trie with 8-bit numbers and compressed pointers."""

from races.core import Race, count, lmplz

TRIE = "build_binary -q 8 -b 8 -a 22 trie"
COMPACT = "--tokens space --bits 8"


def kenlm_trie(text, binary="%peer.trie"):
    return f"{lmplz(text, 5)} && {TRIE} %peer.arpa {binary}"


RECIPES = {"large5.trie": f"{TRIE} @large5.arpa OUT", "part5.trie": kenlm_trie("@part.txt", "OUT")}
RECIPES |= {f"{text}5.compact.gg": count(f"@{text}.txt", 5, "OUT", COMPACT) for text in ("large", "part")}


def scoring(name, model, text):
    peer = {"query": f"query -v summary @{model}.trie < @{text}"}
    return Race(f"compact: score {name}", f"gradgram score @{model}.compact.gg @{text}", peer)


RACES = [
    Race(
        "compact: build large, order 5",
        count("@large.txt", 5, options=COMPACT),
        {"lmplz + build_binary": kenlm_trie("@large.txt")},
    ),
    Race(
        "compact: from ARPA, order 5",
        "gradgram convert @large5.arpa %ours.gg --bits 8",
        {"build_binary": f"{TRIE} @large5.arpa %peer.trie"},
    ),
    Race("compact: from .gg, order 5", "gradgram convert @large5.gg %ours.gg --bits 8", {}),
    scoring("new text, order 5", "part5", "rest.txt"),
    scoring("the large corpus with its own model", "large5", "large.txt"),
    scoring("the held-out text with the large model", "large5", "large.heldout.txt"),
    Race("compact: open large5 in Python", "job reopen @large5.compact.gg", {}),
    Race("compact: one sample, which unpacks it", "gradgram sample @large5.compact.gg", {}),
]
