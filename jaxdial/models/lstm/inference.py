"""The encoder-decoder laid out for decoding, with the `start` and `step` that the search calls.

Shapes: S context tokens, H decoder units, V tokens in the vocabulary.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.conversation.text import PAD
from jaxdial.models.lstm.network import Dropout, Seq2Seq, attention_weights
from jaxdial.models.lstm.recurrent import Carry, apply_gates, bias_of
from jaxdial.models.precision import Matrix


class Memory(NamedTuple):
    """One context's encoder outputs, with the attention's matrices already multiplied in."""

    keys: Array  # [S, H]
    values: Array  # [S, H]
    mask: Array  # [S]


class StepMatrices(NamedTuple):
    first_gates: Array  # [V, 4H] each token's embedding times the first layer's input weights
    layers: list[Matrix]  # recurrent weights; above the first layer, behind the input weights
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
        gates = matrices.first_gates[token] + matrices.layers[0].apply(states[0].hidden)
        advanced = [apply_gates(gates + bias_of(network.decoder[0].input), states[0].cell)]
        for depth in range(1, len(states)):
            inputs = jnp.concatenate([advanced[-1].hidden, states[depth].hidden])
            gates = matrices.layers[depth].apply(inputs) + bias_of(network.decoder[depth].input)
            advanced.append(apply_gates(gates, states[depth].cell))
        query = advanced[-1].hidden
        context = attention_weights(query @ memory.keys.T, memory.mask) @ memory.values
        attended = jnp.tanh(context + matrices.from_query.apply(query))
        projected = matrices.projection.apply(attended) + bias_of(network.projection)
        return matrices.output.apply(projected) + network.output_bias[...], advanced


@partial(jax.jit, static_argnames="precision")
def _step_matrices(network: Seq2Seq, precision: str) -> StepMatrices:
    matrix = partial(Matrix.of, precision=precision)
    first, *upper = network.decoder
    stacked = (jnp.vstack([layer.input.kernel[...], layer.recurrent[...]]) for layer in upper)
    return StepMatrices(
        jnp.dot(network.embedding[...], first.input.kernel[...], precision="highest"),
        [matrix(first.recurrent[...]), *map(matrix, stacked)],
        matrix(network.from_query.kernel[...]),
        matrix(network.projection.kernel[...]),
        matrix(network.output_table.T),
    )
