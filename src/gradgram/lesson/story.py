"""The walk-through, from the corpus to the knobs of training. Every result in it comes from `figures`."""

from gradgram.lesson.figures import DESCENT, Figures
from gradgram.lesson.parts import Heading, Parts, Quote, TextTable, row_table


def _corpus(figures: Figures) -> Parts:
    corpus = figures["corpus"]
    yield Heading("1. The text")
    yield (
        "A language model gives a probability to the word that comes next. A bigram model is the smallest one with a "
        "memory: it sees only the word before. This lesson trains one by gradient descent, as the largest models are "
        "trained, and then checks what it learned against plain counting."
    )
    yield f"The text is {corpus['sentences']:,} made-up sentences: a subject, a verb, an object, and maybe an adverb."
    yield Quote(corpus["first_lines"])
    yield (
        f"That makes {corpus['tokens']:,} tokens, of which V = {figures['vocabulary']} are distinct. Each token and "
        f"the next form a pair: a context and its target. The first nine tenths give N = {corpus['train_pairs']:,} "
        f"pairs to train on. The last tenth gives {corpus['valid_pairs']:,} held-out (validation) pairs, which only "
        "ever judge the model."
    )


def _model(figures: Figures) -> Parts:
    size = figures["vocabulary"]
    yield Heading("2. The model is a table")
    yield (
        f"W has a row for each context and a column for each next word: {size} x {size} = {figures['parameters']:,} "
        "numbers, called logits. Softmax turns a row into probabilities: take exp of each logit, and divide by the sum."
    )
    yield Quote(["p(next | x) = softmax(W[x])"])
    yield (
        "Looking up row x gives the same as multiplying W by a one-hot vector, which is 1 at x and 0 elsewhere. So "
        "this table is also a neural network with a single layer."
    )


def _loss(figures: Figures) -> Parts:
    yield Heading("3. The loss is the average surprise")
    yield (
        "If the model gave probability p to the word that really came, its surprise is -ln p nats. The slope of that "
        "surprise along the word's logit is p - 1: the push. A step goes against the slope, so the logit rises, and "
        "rises most when the model was most wrong."
    )
    rows = [
        (f"{row['probability']:.2f}", f"{row['push']:.2f}", f"{row['surprise']:.3f}", "#" * round(8 * row["surprise"]))
        for row in figures["surprise"]
    ]
    yield TextTable(("probability", "push", "surprise", ""), rows, "rrrl")
    yield (
        f"The loss is the mean surprise over all pairs. W starts as random numbers of scale {DESCENT['init_scale']}, "
        f"so every row is nearly even, and the loss starts at {figures['history'][0]['train_loss']:.3f}. That is close "
        f"to ln {figures['vocabulary']} = {figures['blind_loss']:.3f}, the cost of a blind guess, as it should be."
    )


def _gradient(figures: Figures) -> Parts:
    cell = figures["first_update"]
    yield Heading("4. The gradient says which way to move")
    yield (
        "A pair touches only its context's row. There its gradient is the probabilities minus the one-hot target, over "
        "N. Pairs with the same context add up in that row of dW. One step uses all the pairs:"
    )
    yield Quote(["W -= lr * (dW + weight_decay * W)"])
    yield (
        f"Follow one cell. `{cell['context']}` is the context of {cell['share']:.4f} of the pairs, and its target is "
        f"always `{cell['target']}`, which starts at probability {cell['probability']:.3f}. So the cell's gradient is "
        f"{cell['share']:.4f} x ({cell['probability']:.3f} - 1) = {cell['gradient']:.4f}, and one step at rate "
        f"{DESCENT['lr']} lifts its logit from {cell['logit_before']:.3f} to {cell['logit_after']:.3f}."
    )
    yield (
        "Check a gradient before you trust it: nudge a logit up and down by 1e-5, and see how the loss changes. "
        f"Here that central difference and the formula agree to within {figures['gradient_error']:.0e}."
    )


def _training(figures: Figures) -> Parts:
    yield Heading("5. Training")
    yield f"Step k is the table after k updates, at learning rate {DESCENT['lr']}."
    rows = [
        (
            f"{row['step']:,}",
            f"{row['train_loss']:.3f}",
            f"{row['valid_loss']:.3f}",
            "#" * round(12 * row["valid_loss"]),
        )
        for row in figures["history"]
    ]
    yield TextTable(("step", "training", "held out", ""), rows, "rrrl")
    yield "The loss falls fast and then crawls. The held-out loss keeps pace with it, so the table is not memorising."


def _counting(figures: Figures) -> Parts:
    truth = ", ".join(f"`{word}` {p:g}" for word, p in figures["grammar_openings"].items())
    yield Heading("6. Descent rediscovers counting")
    yield row_table(figures["rows"], ".", "the", "red", "chased")
    yield f"The grammar's own odds after a full stop are {truth}. The model found them from the text alone."
    yield (
        "There is a shorter road: count how often each word follows each context, add 0.01 so that nothing is "
        "impossible, and divide each row by its sum. This count table has a held-out loss of "
        f"{figures['count_table']['valid_loss']:.3f}, against descent's {figures['history'][-1]['valid_loss']:.3f}, "
        f"and no learned probability is more than {figures['max_gap']:.4f} away from the counted one. That is no "
        "accident: a row's gradient is zero just when its probabilities equal its counted shares."
    )
    yield (
        f"The raw counts set a floor, {figures['train_floor']:.3f}, that no bigram table can go under. It is a floor "
        "for the training loss only. On held-out text the counts are near the best table, not the best itself."
    )


def _sampling(figures: Figures) -> Parts:
    trigram, gain = figures["trigram"], figures["trigram"]["gain_after"]
    yield Heading("7. What one word of memory can write")
    yield "To sample, start at a full stop, draw a word from its row, move to that word's row, and repeat."
    for sample in figures["samples"]:
        yield Quote([f"seed {sample['seed']}:", sample["text"]])
    yield (
        "Pair by pair this is right, and as sentences it is wrong: by the time the model has written `the`, it has "
        "forgotten whether a verb came yet. Even a pair can be wrong. Softmax never reaches 0, so "
        f"{figures['forbidden_share']:.0%} of samples this long hold a pair that the grammar forbids."
    )
    yield (
        f"A trigram count table remembers two words, and its held-out loss is {trigram['valid_loss']:.3f}. It wins "
        f"those {trigram['gain']:.2f} nats after `the` ({gain['the']:.3f}) and `a` ({gain['a']:.3f}), where the word "
        f"before tells a subject from an object. It wins nothing after `red` ({gain['red']:z.3f}) or `teacher` "
        f"({gain['teacher']:z.3f}), where one word already says all there is to know."
    )


def _knobs(figures: Figures) -> Parts:
    rates, decays, commonest = figures["rates"], figures["decays"], figures["commonest"]
    *_, usual, bold, wild = rates
    yield Heading("8. The learning rate and weight decay")
    rows = [(f"{run['lr']:g}", f"{run['valid_loss']:.3f}", str(run["rises"])) for run in rates]
    yield TextTable(("rate", f"held out at step {usual['step']}", "steps where the training loss rose"), rows, "rrr")
    yield (
        f"A small rate is only slow. Rate {bold['lr']} ends lower than rate {usual['lr']}, but it overshoots: its "
        f"training loss rises on {bold['rises']} of the {bold['step']} steps. Rate {wild['lr']} never settles. "
        f"It ends at {wild['valid_loss']:.2f} here, but its path is so chaotic that mere rounding moves that by a few "
        "tenths."
    )
    yield (
        f"A rate as large as {usual['lr']} is safe because each row's gradient is scaled by that row's share of the "
        f"pairs, which is at most {commonest['share']:.3f} (for `{commonest['context']}`). The size of N has nothing "
        "to do with it: twice the text would have the same shares."
    )
    doses = [(f"{run['weight_decay']:g}", f"{run['valid_loss']:.3f}") for run in decays]
    yield TextTable(("weight decay", f"held out at step {decays[0]['step']:,}"), doses, "rr")
    yield (
        "Weight decay pulls every logit toward 0, and so every row toward an even guess. That is a cure for "
        "overfitting. This table does not overfit, so every dose tried makes the held-out loss worse."
    )


def story(figures: Figures) -> Parts:
    for section in (_corpus, _model, _loss, _gradient, _training, _counting, _sampling, _knobs):
        yield from section(figures)
