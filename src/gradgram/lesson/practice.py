"""What follows the walk-through: the usual mistakes, exercises and questions, their answers, and real text."""

from collections.abc import Iterator
from typing import NamedTuple

from gradgram.lesson.figures import Figures
from gradgram.lesson.parts import Commands, Heading, Parts, TextTable, row_table


class Problem(NamedTuple):
    task: str
    answer: str
    table: TextTable | None = None  # to look at while solving it


def _mistakes(figures: Figures) -> Parts:
    far, commonest, mistakes = figures["starts"][1], figures["commonest"], figures["mistakes"]
    undivided, memorised = mistakes["undivided"], mistakes["memorised"]
    yield Heading("9. Common mistakes")
    yield (
        f"- Starting far from ln V. With logits of scale {far['init_scale']} the loss starts at {far['loss']:.2f}, not "
        f"{figures['blind_loss']:.2f}. The table is confident and wrong, and must unlearn that first."
    )
    yield (
        "- Assigning gradients instead of adding them. In NumPy, `dW[x] = g` and even `dW[x] += g` keep one pair for "
        f"each row, where `{commonest['context']}` has {commonest['pairs']:,}. Use `np.add.at`. The numerical check "
        "catches this."
    )
    yield (
        f"- Not dividing by N. That makes the rate {undivided['lr']:,.0f}, and after {undivided['step']} steps the "
        f"loss is {undivided['train_loss']:,.0f}."
    )
    yield (
        f"- Judging on the training text. A count table with {memorised['order'] - 1} words of memory scores "
        f"{memorised['train_loss']:.3f} there, far ahead of the bigram, and {memorised['valid_loss']:.3f} on held-out "
        "text, far behind it."
    )
    yield (
        "- Not shifting the targets by one. Each word then predicts itself, and the loss falls to "
        f"{mistakes['unshifted_loss']:.3f}. A loss under the floor of {figures['train_floor']:.3f} means a bug."
    )


def _exercises(figures: Figures) -> Iterator[Problem]:
    first, last, (near, far) = figures["history"][0], figures["history"][-1], figures["starts"]
    decayed, grammar, position = figures["long_decay"], figures["grammatical"], figures["by_position"]
    yield Problem(
        "Write the model yourself. Reproduce the starting loss, the gradient check and the loss table.",
        f"With W = default_rng(0).standard_normal((V, V)) * {near['init_scale']} and the words in sorted order, the "
        f"loss goes from {first['train_loss']:.3f} to {last['train_loss']:.3f}. The file in section 13 is a solution.",
    )
    yield Problem(
        f"Start at scale {far['init_scale']}. When is the training loss first {far['goal']} or less?",
        f"At step {far['steps']}, against step {near['steps']} from scale {near['init_scale']}.",
    )
    yield Problem(
        "Compare the rows for `chased` and `saw`. Why are they so alike?",
        "The grammar picks the object without looking at the verb. The small difference is chance.",
        row_table(figures["rows"], "chased", "saw"),
    )
    yield Problem(
        f"Train for {decayed['step']:,} steps with weight decay {decayed['weight_decay']}. Does it help?",
        f"No. The held-out loss rises from {last['valid_loss']:.3f} to {decayed['valid_loss']:.3f}.",
    )
    examples = list(enumerate(grammar["examples"], 1))
    right = [str(number) for number, example in examples if example["grammatical"]]
    yield Problem(
        "Which of these sampled sentences obey the grammar? What share of all samples do?",
        f"{len(right)} of these {len(examples)} (numbers {', '.join(right)}), and {grammar['share']:.2f} of "
        f"{grammar['sentences']:,}. The model has to start with a subject, which it does with probability "
        f"{grammar['subject_first']:.2f}, and to put an object after the verb, {grammar['object_next']:.2f}. By the "
        "grammar's own odds each is 5/9, so expect about 25/81.",
        TextTable(("", "sentence"), [(str(number), example["text"]) for number, example in examples], "rl"),
    )
    yield Problem(
        "Split the held-out loss into the first word of each sentence, and the rest. Which is harder?",
        f"The rest, at {position['other_words']:.3f} against {position['first_word']:.3f}. Only "
        f"{len(figures['grammar_openings'])} words can open a sentence, and the full stop says that one is due.",
    )


def _questions(figures: Figures) -> Iterator[Problem]:
    size, (*tried, wild) = figures["vocabulary"], figures["rates"]
    best = min(tried, key=lambda run: run["valid_loss"])
    yield Problem(
        "Why does a model that knows nothing have a loss of ln V?",
        f"It gives 1/V to every word, so each surprise is -ln(1/V) = ln V, here {figures['blind_loss']:.3f}.",
    )
    yield Problem(
        "How many parameters are there? For 100 inputs x, what shapes do W[x] and dW have?",
        f"{figures['parameters']:,}. W[x] is (100, {size}), a row for each input. dW is ({size}, {size}), like W, "
        "however many inputs there are.",
    )
    yield Problem(
        "Two pairs have the same context and different targets. What is the gradient of their row?",
        "The sum of theirs, (2p - one-hot of the first target - one-hot of the second) / N, where p is the row's "
        "probabilities. It is zero when each target has probability 1/2.",
    )
    yield Problem(
        f"Can more training take the bigram to the trigram's {figures['trigram']['valid_loss']:.3f}?",
        "No. `the` has one row, whether it opens a subject or an object, and the best that one row can do is to match "
        "the counts of both together. The limit is in what the model sees, not in how it is trained.",
    )
    yield Problem(
        f"Rate {best['lr']} was the best of the first {len(tried)} rates. Is it the best in general?",
        f"No. It won on this text, from this start, at step {best['step']}. Its loss already jumps about, rate "
        f"{wild['lr']} fails, and a text with a commoner context would fail sooner. Try several rates on each problem.",
    )


def _problems(figures: Figures) -> Parts:
    answers = []
    for section, kind, problems in ((10, "Exercise", _exercises), (11, "Question", _questions)):
        yield Heading(f"{section}. {kind}s")
        for number, problem in enumerate(problems(figures), 1):
            yield f"{kind} {number}. {problem.task}"
            if problem.table:
                yield problem.table
            answers.append(f"Answer to {kind.lower()} {number}. {problem.answer}")
    yield Heading("12. Answers")
    yield from answers


def _further(figures: Figures) -> Parts:
    yield Heading("13. Going further")
    yield '- Andrej Karpathy, "The spelled-out intro to language modeling: building makemore": this model, on names.'
    yield '- Jurafsky and Martin, "Speech and Language Processing", chapter 3: n-grams, perplexity and smoothing.'
    yield '- Bengio et al. (2003), "A Neural Probabilistic Language Model": more memory, without a row per context.'
    yield "The whole model, pair by pair in plain NumPy, is one short file. This prints it:"
    yield Commands(["python -m inspect gradgram.lesson.reference"])
    yield "To write the corpus to a file and repeat this run, ready for other options:"
    yield Commands(figures["commands"])


def _real_text(figures: Figures) -> Parts:
    yield Heading("14. Real text, and rows that share")
    yield (
        f"With {figures['vocabulary']} words, the training text shows every pair that can occur. A book has thousands "
        "of words, and its held-out text is full of pairs that training never saw. Descent pushes each of those "
        "toward probability 0, so the table overfits: its held-out loss falls, and then climbs again."
    )
    yield (
        "Part of the trouble is that each row learns alone. `dog` and `cat` are followed by the same words, yet "
        "nothing that the table learns about one reaches the other. Rows that share do better. A rare context falls "
        "back on a shorter one (smoothing), and words that keep the same company lend each other their pairs. A "
        "neural language model takes that idea much further."
    )
    yield "Try it, with any long text in place of book.txt:"
    yield Commands(["gradgram train book.txt --report book.html"])
    yield (
        "This trains the plain table first. If that loses to smoothed counts, it goes on to a model whose rows share, "
        "and shows you which words it found alike."
    )


def practice(figures: Figures) -> Parts:
    for section in (_mistakes, _problems, _further, _real_text):
        yield from section(figures)
