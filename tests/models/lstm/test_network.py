import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from jaxdial.conversation.text import END, START
from jaxdial.models.batching import Pair
from jaxdial.models.lstm import real_rows, recurrent
from jaxdial.models.lstm.inference import Stepper
from jaxdial.models.lstm.network import Dropout
from jaxdial.models.lstm.scoring import reply_log_probs
from jaxdial.models.lstm.text import collate
from jaxdial.models.lstm.weights import assemble, weight_shapes
from jaxdial.support.devices import one_device
from jaxdial.training.settings import PAPER

SHAPE = PAPER.model.changed({"embedding_size": 5, "encoder_size": 6, "decoder_size": 6})


def test_the_paper_preset_has_the_papers_size():
    shapes = weight_shapes(PAPER.model, 19_262)
    assert sum(map(math.prod, shapes.values())) == pytest.approx(26.4e6, abs=0.1e6)
    assert shapes["projection.kernel"] == (512, 300)
    assert shapes["output"] == shapes["embedding"] == (19_262, 300)
    assert "bridge.kernel" not in shapes


def written_out_log_prob(w, context, reply):
    """The paper's model for one unpadded pair, in NumPy."""

    def lstm(name, inputs, h, c):
        outputs = []
        for x in inputs:
            gates = x @ w[f"{name}.input.kernel"] + w[f"{name}.input.bias"]
            i, f, g, o = np.split(gates + h @ w[f"{name}.recurrent"], 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
            outputs.append(h)
        return np.array(outputs), np.array([h, c])

    encoded, decoded = w["embedding"][context], w["embedding"][[START, *reply[:-1]]]
    for layer in range(2):
        ahead, last = lstm(f"forward.{layer}", encoded, *np.zeros((2, 6)))
        behind, first = lstm(f"backward.{layer}", encoded[::-1], *np.zeros((2, 6)))
        encoded = np.hstack([ahead, behind[::-1]])
        decoded, _ = lstm(f"decoder.{layer}", decoded, *(last + first))
    attended = softmax(decoded @ (encoded @ w["attention.kernel"]).T, axis=-1) @ encoded
    mixed = np.tanh(attended @ w["from_context.kernel"] + decoded @ w["from_query.kernel"])
    logits = (mixed @ w["projection.kernel"] + w["projection.bias"]) @ w["output"].T
    return log_softmax(logits + w["output_bias"], axis=-1)[range(len(reply)), reply].sum()


def test_padded_batches_compute_the_papers_model():
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.6, shape) for name, shape in weight_shapes(SHAPE, 20).items()}
    pairs = [
        Pair(rng.integers(8, 20, context).tolist(), [*rng.integers(8, 20, reply).tolist(), END])
        for context, reply in [(40, 3), (1, 0), (7, 30)]
    ]
    expected = [written_out_log_prob(weights, *pair) for pair in pairs]
    network, mesh = assemble(SHAPE, jax.tree.map(jnp.asarray, weights)), one_device()
    np.testing.assert_allclose(
        reply_log_probs(Stepper.of(network), pairs, mesh), expected, atol=1e-3
    )
    batch = collate(pairs, rows=4)
    trained_on = jax.jit(lambda n, b: n.target_log_probs(b, Dropout(), mesh))(network, batch)
    np.testing.assert_allclose(np.bincount(batch.rows, trained_on), expected, atol=1e-3)


@pytest.mark.parametrize(("reverse", "skipping"), [(False, True), (True, True), (True, False)])
def test_the_layers_own_gradient_equals_autodiffs(reverse, skipping, monkeypatch):
    monkeypatch.setattr(real_rows, "_skips_padding", lambda: skipping)
    monkeypatch.setattr(real_rows, "_BLOCK", 4)
    rng = np.random.default_rng(0)
    shapes = [(2, 16), (4, 16), (16,), (3, 4), (3, 4), (5, 3, 2)]
    *weights, hidden, cell, inputs = (rng.normal(size=shape).astype("f") for shape in shapes)
    arguments = recurrent._Weights(*weights), recurrent.Carry(hidden, cell), inputs
    mask = rng.random((5, 3)) < 0.7

    def gradients(layer):
        def loss(*arguments):
            outputs = layer(recurrent._Mode(reverse, "float32"), *arguments, mask)
            return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(outputs))

        return jax.tree.leaves(jax.jit(jax.value_and_grad(loss, argnums=(0, 1, 2)))(*arguments))

    for ours, plain in zip(gradients(recurrent._layer), gradients(recurrent._forward), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Dropout(jax.random.key(0))(jnp.ones((400, 101)), 0.3)
    assert np.mean(dropped == 0) == pytest.approx(0.3, abs=0.01)
    assert np.mean(dropped) == pytest.approx(1, abs=0.02)
    assert abs(np.corrcoef(dropped[:, :50].ravel(), dropped[:, 51:].ravel())[0, 1]) < 0.03
