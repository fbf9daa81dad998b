"""What follows the walk-through: the usual mistakes, exercises and questions with their answers, and what to read."""

from gradgram.lesson.figures import Figures
from gradgram.lesson.parts import Heading, Parts, Quote, TextTable, row_table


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


def _exercises(figures: Figures) -> Parts:
    first, last, (near, far) = figures["history"][0], figures["history"][-1], figures["starts"]
    decayed, grammar, position = figures["long_decay"], figures["grammatical"], figures["by_position"]
    yield Heading("10. Exercises")
    yield "Exercise 1. Write the model yourself. Reproduce the starting loss, the gradient check and the loss table."
    yield (
        f"Answer: with W = default_rng(0).standard_normal((V, V)) * {near['init_scale']} and the words in sorted "
        f"order, the loss goes from {first['train_loss']:.3f} to {last['train_loss']:.3f}. The file that the last "
        "section names is a solution."
    )
    yield f"Exercise 2. Start at scale {far['init_scale']}. When is the training loss first {far['goal']} or less?"
    yield f"Answer: at step {far['steps']}, against step {near['steps']} from scale {near['init_scale']}."
    yield "Exercise 3. Compare the rows for `chased` and `saw`. Why are they so alike?"
    yield row_table(figures["rows"], "chased", "saw")
    yield "Answer: the grammar picks the object without looking at the verb. The small difference is chance."
    yield f"Exercise 4. Train for {decayed['step']:,} steps with weight decay {decayed['weight_decay']}. Does it help?"
    yield f"Answer: no. The held-out loss rises from {last['valid_loss']:.3f} to {decayed['valid_loss']:.3f}."
    yield "Exercise 5. What share of sampled sentences obey the grammar?"
    examples = [("yes" if example["grammatical"] else "no", example["text"]) for example in grammar["examples"]]
    yield TextTable(("obeys", "sentence"), examples, "ll")
    yield (
        f"Answer: {sum(example['grammatical'] for example in grammar['examples'])} of these {len(examples)}, and "
        f"{grammar['share']:.2f} of {grammar['sentences']:,}. The model has to start with a subject, which it does "
        f"with probability {grammar['subject_first']:.2f}, and to put an object after the verb, "
        f"{grammar['object_next']:.2f}. By the grammar's own odds each is 5/9, so expect about 25/81."
    )
    yield "Exercise 6. Split the held-out loss into the first word of each sentence, and the rest. Which is harder?"
    yield (
        f"Answer: the rest, at {position['other_words']:.3f} against {position['first_word']:.3f}. Only "
        f"{len(figures['grammar_openings'])} words can open a sentence, and the full stop says that one is due."
    )


def _questions(figures: Figures) -> Parts:
    size, (*tried, wild) = figures["vocabulary"], figures["rates"]
    best = min(tried, key=lambda run: run["valid_loss"])
    yield Heading("11. Questions")
    yield "Question 1. Why does a model that knows nothing have a loss of ln V?"
    yield f"Answer: it gives 1/V to every word, so each surprise is -ln(1/V) = ln V, here {figures['blind_loss']:.3f}."
    yield "Question 2. How many parameters are there? For 100 inputs x, what shapes do W[x] and dW have?"
    yield (
        f"Answer: {figures['parameters']:,}. W[x] is (100, {size}), a row for each input. dW is ({size}, {size}), like "
        "W, however many inputs there are."
    )
    yield "Question 3. Two pairs have the same context and different targets. What is the gradient of their row?"
    yield (
        "Answer: the sum of theirs, (2p - one-hot of the first target - one-hot of the second) / N, where p is the "
        "row's probabilities. It is zero when each target has probability 1/2."
    )
    yield f"Question 4. Can more training take the bigram to the trigram's {figures['trigram']['valid_loss']:.3f}?"
    yield (
        "Answer: no. `the` has one row, whether it opens a subject or an object, and the best that one row can do is "
        "to match the counts of both together. The limit is in what the model sees, not in how it is trained."
    )
    yield f"Question 5. Rate {best['lr']} was the best of the first {len(tried)} rates. Is it the best in general?"
    yield (
        f"Answer: no. It won on this text, from this start, at step {best['step']}. Its loss already jumps about, rate "
        f"{wild['lr']} fails, and a text with a commoner context would fail sooner. Try several rates on each problem."
    )


def _further(figures: Figures) -> Parts:
    yield Heading("12. Going further")
    yield '- Andrej Karpathy, "The spelled-out intro to language modeling: building makemore": this model, on names.'
    yield '- Jurafsky and Martin, "Speech and Language Processing", chapter 3: n-grams, perplexity and smoothing.'
    yield '- Bengio et al. (2003), "A Neural Probabilistic Language Model": more memory, without a row per context.'
    yield "The whole model, pair by pair in plain NumPy, is one short file:"
    yield Quote([figures["reference"]], exact=True)
    yield "To write the corpus to a file and repeat this run, ready for other options or your own text:"
    yield Quote(figures["commands"], exact=True)


def practice(figures: Figures) -> Parts:
    for section in (_mistakes, _exercises, _questions, _further):
        yield from section(figures)
