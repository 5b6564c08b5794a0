import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import expit, log_softmax, softmax

from jaxdial.batching import Pair, collate
from jaxdial.devices import one_device
from jaxdial.models import recurrent
from jaxdial.models.inference import Stepper
from jaxdial.models.scoring import reply_log_probs
from jaxdial.models.seq2seq import Dropout
from jaxdial.models.weights import assemble, weight_shapes
from jaxdial.settings import PAPER
from jaxdial.text import END, START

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


@pytest.mark.parametrize("reverse", [False, True])
def test_the_recurrences_own_gradient_equals_autodiffs(reverse):
    rngs = nnx.Rngs(0)
    carry = recurrent.Carry(rngs.normal((3, 4)), rngs.normal((3, 4)))
    arguments = rngs.normal((4, 16)), rngs.normal((16,)), carry, rngs.normal((5, 3, 16))
    mask = rngs.bernoulli(0.7, (5, 3))

    def gradients(scan):
        def loss(*arguments):
            return sum(
                jnp.sin(leaf).sum() for leaf in jax.tree.leaves(scan(reverse, *arguments, mask))
            )

        return jax.tree.leaves(jax.jit(jax.grad(loss, argnums=(0, 1, 2, 3)))(*arguments))

    for ours, plain in zip(gradients(recurrent._recur), gradients(recurrent._scan), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)
