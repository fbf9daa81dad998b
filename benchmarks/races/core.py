"""Building, scoring, sampling and training, and the commands that the other races share."""

from typing import NamedTuple


class Race(NamedTuple):
    name: str
    ours: str
    peers: dict[str, str]
    needs: tuple[str, ...] = ()  # modules
    once: bool = False  # too long to repeat


def lmplz(text, order, arpa="%peer.arpa", options="-S 1G"):
    return f"lmplz -o {order} {options} -T %. --text {text} --arpa {arpa}"


def kenlm_build(text, order, binary="%peer.bin", options="-S 1G"):
    return f"{lmplz(text, order, options=options)} && build_binary %peer.arpa {binary}"


def count(text, order, output="%ours.gg", options="--tokens space"):
    return f"gradgram count {text} --order {order} {options} -o {output}"


SMALL = "-S 300M --vocab_estimate 10000"
FALLBACK = "-S 1G --discount_fallback"
KENLM = ("kenlm",)

RECIPES = {
    "part.txt": "job cut @large.txt 0 4000000 OUT",
    "rest.txt": "job cut @large.txt 4000000 1000000000 OUT",
    "rest.jsonl": "job regroup @rest.txt 20 jsonl OUT",
    "long-lines.txt": "job regroup @rest.txt 50000 text OUT",
    "short-lines.txt": "job regroup @rest.txt 0 text OUT",
    "line.txt": "job cut @large.heldout.txt 0 1 OUT",
    "ptb.txt": "job rename_unknown @ptb.train.txt OUT",
    "ten.txt": "job generate @large.txt 10 OUT",
    "de.tokens.txt": "job tokenise @de.txt word OUT",
    "zh.tokens.txt": "job tokenise @zh.txt word OUT",
    "part.chars.txt": "job tokenise @part.txt char OUT",
    "ptb3.gg": count("@ptb.txt", 3, "OUT"),
    "ptb3.bin": kenlm_build("@ptb.txt", 3, "OUT", SMALL),
}
for order in (3, 5):
    RECIPES[f"large{order}.arpa"] = lmplz("@large.txt", order, "OUT")
    RECIPES[f"large{order}.bin"] = f"build_binary @large{order}.arpa OUT"
    RECIPES[f"part{order}.bin"] = kenlm_build("@part.txt", order, "OUT")
    for text in ("large", "part"):
        RECIPES[f"{text}{order}.gg"] = count(f"@{text}.txt", order, "OUT")


def building():
    both = "lmplz + build_binary"
    for order in (3, 5):
        yield Race(f"build: large, order {order}", count("@large.txt", order), {both: kenlm_build("@large.txt", order)})
    for order in (3, 5):
        ours, peer = count("@large.txt", order, "%ours.arpa"), lmplz("@large.txt", order)
        yield Race(f"build: large to ARPA, order {order}", ours, {"lmplz": peer})
    for order in (3, 5):
        peer = {"build_binary": f"build_binary @large{order}.arpa %peer.bin"}
        yield Race(f"build: ARPA to binary, order {order}", f"gradgram convert @large{order}.arpa %ours.gg", peer)
        ours, peer = f"job load @large{order}.arpa", {"kenlm": f"job kenlm_load @large{order}.arpa"}
        yield Race(f"build: load ARPA in Python, order {order}", ours, peer, KENLM)
    yield Race("build: Penn Treebank, order 5", count("@ptb.txt", 5), {both: kenlm_build("@ptb.txt", 5, options=SMALL)})
    for name, text in (("German", "de"), ("Chinese", "zh")):  # KenLM is given the text tokenised
        peer = kenlm_build(f"@{text}.tokens.txt", 5, options="-S 300M")
        yield Race(f"build: raw {name}, order 5", count(f"@{text}.txt", 5, options=""), {both: peer})
    peer = {both: kenlm_build("@large.txt", 5, options="-S 1G --prune 0 0 1")}
    yield Race("build: large, pruned, order 5", count("@large.txt", 5, options="--tokens space --prune 0,0,1"), peer)
    ours, peer = count("@part.txt", 12, "%ours.arpa", "--tokens char"), lmplz("@part.chars.txt", 12, options=FALLBACK)
    yield Race("build: 20M characters to ARPA, order 12", ours, {"lmplz": peer}, once=True)
    yield Race("build: mix two 3-gram models", "gradgram mix @part3.gg @ptb3.gg --weights 0.5,0.5 -o %ours.gg", {})
    for text, cap in (("large", "500M"), ("large", "2G"), ("ten", "2G")):
        ours = count(f"@{text}.txt", 5, "%ours.arpa", f"--tokens space --memory {cap} --work-dir %.")
        peer = {"lmplz": lmplz(f"@{text}.txt", 5, options=f"-S {cap}")}
        yield Race(f"capped: {text} to ARPA, order 5, {cap}", ours, peer, once=text == "ten")


def scoring():
    def peers(order, text, mode="summary"):
        query = f"query -v {mode} @part{order}.bin < {text}"
        return {"query": query, "kenlm loop": f"job kenlm_score @part{order}.bin {text}"}

    for order in (3, 5):
        for threads, name in ((0, ""), (1, ", one thread")):
            ours = f"job score_each @part{order}.gg @rest.txt {threads}"
            yield Race(f"score: score_each, order {order}{name}", ours, peers(order, "@rest.txt"), KENLM)
        ours = f"gradgram score @part{order}.gg @rest.txt"
        yield Race(f"score: command, order {order}", ours, peers(order, "@rest.txt"), KENLM)
        yield Race(
            f"score: command --each, order {order}", ours + " --each", peers(order, "@rest.txt", "sentence"), KENLM
        )
    ours, peer = "gradgram score @large5.gg @large.txt", {"query": "query -v summary @large5.bin < @large.txt"}
    yield Race("score: command, the large corpus with its own model", ours, peer)
    yield Race("score: command, the large corpus with its own model, one thread", ours + " --threads 1", peer)
    ours = "gradgram score @part5.gg @rest.txt --threads 1"
    yield Race("score: command, order 5, one thread", ours, peers(5, "@rest.txt"), KENLM)
    for name in ("long-lines", "short-lines"):
        yield Race(f"score: {name}, order 5", f"gradgram score @part5.gg @{name}.txt", peers(5, f"@{name}.txt"), KENLM)
    peer = {"kenlm loop": "job kenlm_records @part5.bin @rest.jsonl %peer.jsonl"}
    yield Race("score: JSONL --each, order 5", "gradgram score @part5.gg @rest.jsonl --each", peer, KENLM)
    peer = {"query": "query -v word @part5.bin < @part.txt"}
    yield Race("score: --explain, 4M tokens", "gradgram score @part5.gg @part.txt --explain", peer)
    ours, peer = "job sentence @part5.gg @rest.txt", {"kenlm": "job kenlm_sentence @part5.bin @rest.txt"}
    yield Race("score: one 20-word sentence", ours, peer, KENLM)
    ours, peer = "job score_tokens @ptb3.gg @ptb.test.txt", {"nltk.lm": "job nltk_tokens @ptb.txt @ptb.test.txt"}
    yield Race("score: a token of Penn Treebank", ours, peer, ("nltk",), once=True)
    for text in ("ptb", "large"):
        peer = {"kenlm loop": f"job kenlm_distribution @{text}3.bin @{text}3.gg @{text}.txt"}
        for method in ("predict", "distribution"):
            yield Race(f"next: {method}, {text}", f"job next_token @{text}3.gg @{text}.txt {method}", peer, KENLM)


def sampling():
    for text in ("ptb", "large"):
        ours, peer = f"job sample_tokens @{text}3.gg", {"markovify": f"job markovify_tokens @{text}.txt"}
        yield Race(f"sample: a token in bulk, {text}", ours, peer, ("markovify",), once=text == "large")
    ours, peer = "job first_sentence @large.txt", {"markovify": "job markovify_first_sentence @large.txt"}
    yield Race("sample: text to first sentence, large", ours, peer, ("markovify",), once=True)


def training():
    peer = {"per-pair NumPy": "job per_pair_steps"}
    yield Race("train: the lesson's 3,000 steps", "job lesson_steps", peer)
    for text, tokens in (("names", "char"), ("ptb", "space")):
        peer = {"PyTorch": f"job torch_step @{text}.txt {tokens}"}
        yield Race(f"train: a step, {text}", f"job step @{text}.txt {tokens}", peer, ("torch",))
    yield Race(
        "train: large, --plain",
        "gradgram train @large.txt --tokens space --plain",
        {"lmplz -o 3": lmplz("@large.txt", 3)},
    )


def small_jobs():
    yield Race("small: --help", "gradgram --help", {})
    yield Race("small: lesson", "gradgram lesson", {})
    yield Race("small: lesson --report", "gradgram lesson --report %page.html", {})
    yield Race("small: lesson, first run", "job uncompiled lesson", {})
    yield Race("small: train, first run", "job uncompiled train @tinyshakespeare.txt", {})
    yield Race("small: train --plain, first run", "job uncompiled train @tinyshakespeare.txt --plain", {})
    yield Race("small: count, first run", "job uncompiled count @ptb.txt -o %ours.gg", {})
    yield Race("small: predict", "gradgram predict @large5.gg 'one of'", {})
    yield Race("small: one sample", "gradgram sample @large5.gg", {})
    yield Race(
        "small: score one line", "gradgram score @large5.gg @line.txt", {"query": "query @large5.bin < @line.txt"}
    )
    yield Race("small: info", "gradgram info @large5.gg", {})
    for name in ("ptb3", "large5"):
        yield Race(f"small: open {name}.gg in Python", f"job reopen @{name}.gg", {})


RACES = [*building(), *scoring(), *sampling(), *training(), *small_jobs()]
