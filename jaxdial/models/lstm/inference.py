"""The encoder-decoder laid out for decoding, as the search steps it.

Shapes: B contexts, M rows for each, S context tokens, H decoder units, V tokens in the vocabulary.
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
from jaxdial.search.models import parents_states, repeated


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
        """Feed a token to one hypothesis, or tokens [B, M] to rows. Returns logits [..., V]."""
        network, matrices = self
        gates = matrices.first_gates[token] + matrices.layers[0].apply(states[0].hidden)
        advanced = [apply_gates(gates + bias_of(network.decoder[0].input), states[0].cell)]
        for depth in range(1, len(states)):
            inputs = jnp.concatenate([advanced[-1].hidden, states[depth].hidden], axis=-1)
            gates = matrices.layers[depth].apply(inputs) + bias_of(network.decoder[depth].input)
            advanced.append(apply_gates(gates, states[depth].cell))
        query = advanced[-1].hidden
        mask = memory.mask if query.ndim == 1 else memory.mask[:, None]
        context = attention_weights(query @ memory.keys.mT, mask) @ memory.values
        attended = jnp.tanh(context + matrices.from_query.apply(query))
        projected = matrices.projection.apply(attended) + bias_of(network.projection)
        return matrices.output.apply(projected) + network.output_bias[...], advanced

    def start_rows(self, context: Array, max_length: int, rows: int) -> tuple[Memory, list[Carry]]:
        """As a `jaxdial.search.models.RowModel`, whose cache is the last step's states."""
        memory, states = self.start(context, max_length)
        return memory, repeated(states, rows)

    def step_rows(
        self, memory: Memory, cache: list[Carry], paths: Array, tokens: Array, positions: Array
    ) -> tuple[Array, list[Carry]]:
        return self.step(memory, parents_states(cache, paths, positions), tokens, positions)

    def store(self, cache: list[Carry], entries: list[Carry], positions: Array) -> list[Carry]:
        return entries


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
