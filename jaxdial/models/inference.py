"""The encoder-decoder laid out for decoding, with the `start` and `step` that the search calls.

Shapes: S context tokens, H decoder units, V tokens in the vocabulary.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from jaxdial.models.precision import Matrix
from jaxdial.models.recurrent import Carry, apply_gates
from jaxdial.models.seq2seq import Dropout, Seq2Seq, attention_weights
from jaxdial.text import PAD


class Memory(NamedTuple):
    """One context's encoder outputs, with the attention's matrices already multiplied in."""

    keys: Array  # [S, H]
    values: Array  # [S, H]
    mask: Array  # [S]


class StepMatrices(NamedTuple):
    layers: list[Matrix]  # input and recurrent weights side by side, for one product
    from_query: Matrix
    projection: Matrix
    output: Matrix


class Stepper(NamedTuple):
    """The encoder runs once per context and stays in float32; `matrices` set a step's precision."""

    network: Seq2Seq
    matrices: StepMatrices

    @classmethod
    def of(cls, network: Seq2Seq, precision: str = "float32") -> "Stepper":
        return cls(network, _step_matrices(network, precision))

    def start(self, context: Array, max_length: int) -> tuple[Memory, list[Carry]]:
        """Encode one padded context [S]."""
        network = self.network
        encoded, states = jax.tree.map(lambda x: x[0], network.encode(context[None], Dropout()))
        keys, values = network.attention(encoded), network.from_context(encoded)
        return Memory(keys, values, context != PAD), states

    def step(
        self, memory: Memory, states: list[Carry], token: Array, position: Array
    ) -> tuple[Array, list[Carry]]:
        """Feed one token to one hypothesis, and return the next token's logits [V]."""
        network, matrices = self
        query, advanced = network.embedding[...][token], []
        for layer, matrix, state in zip(network.decoder, matrices.layers, states, strict=True):
            gates = matrix.apply(jnp.concatenate([query, state.hidden])) + _bias(layer.input)
            advanced.append(apply_gates(gates, state.cell))
            query = advanced[-1].hidden
        context = attention_weights(query @ memory.keys.T, memory.mask) @ memory.values
        attended = jnp.tanh(context + matrices.from_query.apply(query))
        projected = matrices.projection.apply(attended) + _bias(network.projection)
        return matrices.output.apply(projected) + network.output_bias[...], advanced


@partial(jax.jit, static_argnames="precision")
def _step_matrices(network: Seq2Seq, precision: str) -> StepMatrices:
    matrix = partial(Matrix.of, precision=precision)
    return StepMatrices(
        [matrix(jnp.vstack([x.input.kernel[...], x.recurrent[...]])) for x in network.decoder],
        matrix(network.from_query.kernel[...]),
        matrix(network.projection.kernel[...]),
        matrix(network.output_table.T),
    )


def _bias(layer: nnx.Linear) -> Array:
    assert layer.bias is not None
    return layer.bias[...]
