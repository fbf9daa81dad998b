"""Fit the networks by gradient descent on the loss of held-out questions, and check that they beat Kneser-Ney.

Order by order, from the root down, a question's probability becomes

    p = (what its n-gram keeps + what its row gives * p) / (what its row keeps and gives)
"""

from collections.abc import Callable

import numpy as np

from gradgram.estimate.learned.evidence import BIAS, INPUTS
from gradgram.estimate.learned.exam import Batch, Sheet
from gradgram.estimate.learned.held_out import FIT
from gradgram.estimate.learned.network import HIDDEN, Network, in_blocks
from gradgram.estimate.optimizers import Adam
from gradgram.runtime.arrays import Array

_EPOCHS = 5
_RATE, _DECAY = 0.025, 0.02
_RIDGE = 0.1  # keeps whitening from blowing up what barely varies

Backward = Callable[[Array], tuple[Network, Array]]


def _blend(network: Network, sheet: Sheet, shorter: Array) -> tuple[Array, Backward]:
    """The probabilities at one order, from those at the order below; and the way back, for their gradient."""
    logs = network.forward(sheet.inputs)
    split = sheet.split * np.exp(logs)
    kept, given = np.add.reduceat(split, sheet.starts, axis=1)[:, sheet.row]
    listed, total = sheet.ngram >= 0, kept + given
    probability = (split[0, sheet.ngram] * listed + given * shorter) / total

    def backward(d_probability: Array) -> tuple[Network, Array]:
        d_top = d_probability / total
        d_rows = [np.bincount(sheet.row, d_top * slope) for slope in (-probability, shorter - probability)]
        d_split = np.repeat(np.array(d_rows, split.dtype), np.diff(sheet.starts, append=split.shape[1]), axis=1)
        d_split[0] += np.bincount(sheet.ngram[listed], d_top[listed], split.shape[1])
        return network.backward(sheet.inputs, logs, d_split * split), d_top * given

    return probability, backward


def answer(networks: list[Network], batch: Batch, size: int) -> tuple[Array, list[Backward]]:
    """Each question's probability, among `size` tokens."""
    probability, tape = np.full(len(batch.roles), 1 / size), []
    for network, sheet in zip(networks, batch.sheets, strict=False):
        if len(sheet.question):  # if it has none, then nor has any longer context
            probability[sheet.question], backward = _blend(network, sheet, probability[sheet.question])
            tape.append(backward)
    return probability, tape


def gradient(networks: list[Network], batch: Batch, size: int) -> list[Network]:
    """Of the summed loss of the questions that are there to be fitted on."""
    probability, tape = answer(networks, batch, size)
    d_probability = (batch.roles == FIT) / -probability
    found = [Network(*map(np.zeros_like, network)) for network in networks]
    for depth in reversed(range(len(tape))):
        asked = batch.sheets[depth].question
        found[depth], d_probability[asked] = tape[depth](d_probability[asked])
    return found


def _whitening(batches: list[Batch], depth: int) -> Array:
    """The matrix that centres the inputs of one order and makes them unrelated. Descent is far quicker after it."""
    sheets = [batch.sheets[depth] for batch in batches[:: len(batches) // 8 + 1] if depth < len(batch.sheets)]
    if not any(len(sheet.question) for sheet in sheets):
        return np.zeros((INPUTS, INPUTS), np.float32)  # too few questions reach this order: it stays Kneser-Ney
    inputs = np.concatenate([sheet.inputs for sheet in sheets], axis=1)
    share = np.concatenate([sheet.split[1] for sheet in sheets], dtype=np.float64)  # a sampled n-gram stands for many
    share /= share.sum()
    mean = (inputs * share).sum(axis=1)
    centred = in_blocks((inputs - mean[:, None]) * np.sqrt(share))
    variances, axes = np.linalg.eigh((centred @ centred.mT).sum(axis=0))
    varies = np.ptp(inputs, axis=1) > 0  # nothing can be learned about an input that does not
    matrix = axes / np.sqrt(variances + _RIDGE) @ axes.T * varies
    matrix[:, BIAS] = -matrix @ mean
    matrix[BIAS, BIAS] = 1
    return np.asarray(matrix, np.float32)


def fit(batches: list[Batch], order: int, size: int) -> list[Network]:
    """One network for each order. They start as Kneser-Ney, and the rate falls evenly to zero."""
    rng, steps = np.random.default_rng(0), _EPOCHS * len(batches)
    whitening = np.stack([_whitening(batches, depth) for depth in range(order)])
    weights = np.zeros((order, HIDDEN, INPUTS + 2), np.float32)
    hidden, output = weights[..., :INPUTS], weights[..., INPUTS:].mT
    hidden[:] = rng.normal(size=hidden.shape) / INPUTS**0.5
    adam = Adam()
    turns = np.concatenate([rng.permutation(len(batches)) for _ in range(_EPOCHS)])

    def networks() -> list[Network]:
        return list(map(Network, hidden @ whitening, output.copy()))

    for step in range(steps):
        d_hidden, d_output = map(np.stack, zip(*gradient(networks(), batches[turns[step]], size), strict=True))
        d_weights = np.concatenate([d_hidden @ whitening.mT, d_output.mT], axis=2)
        rate = _RATE * (1 - step / steps)
        weights -= rate * (adam.direction(d_weights) + _DECAY * weights)
    return networks()


def gains(networks: list[Network], batches: list[Batch], size: int) -> list[Array]:
    """For each kind of question that was kept out of the fit: how many nats less than Kneser-Ney each one costs."""
    plain = [network._replace(output=network.output * 0) for network in networks]
    gain = np.concatenate(
        [np.log(answer(networks, batch, size)[0] / answer(plain, batch, size)[0]) for batch in batches]
    )
    roles = np.concatenate([batch.roles for batch in batches])
    return [gain[roles == role] for role in np.unique(roles) if role != FIT]
