"""The paper's LSTM encoder-decoder with Luong's global "general" attention.

Shapes: B contexts of S tokens, replies of T tokens, E embedding width, H decoder units, V tokens.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from jaxdial.conversation.text import PAD
from jaxdial.models.lstm.recurrent import Carry, Lstm, bias_of
from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.models.lstm.text import Batch
from jaxdial.models.products import linear, transposed
from jaxdial.support.devices import split_rows


class Dropout:
    """One training step's dropout rates and source of masks. The default drops nothing."""

    def __init__(
        self, key: Array | None = None, inputs: float = 0, layers: float = 0, output: float = 0
    ) -> None:
        self._key, self.inputs, self.layers, self.output = key, inputs, layers, output

    def __call__(self, values: Array, rate: float) -> Array:
        if self._key is None or rate == 0:
            return values
        self._key, key = jax.random.split(self._key)
        # Random words are dear on a CPU, so each serves two values.
        *rows, width = values.shape
        words = jax.random.bits(key, (*rows, -(-width // 2)), jnp.uint32)
        halves = jnp.concatenate([words >> 16, words & 0xFFFF], axis=-1)[..., :width]
        return jnp.where(halves >= round(rate * 2**16), values / (1 - rate), 0)


class Seq2Seq(nnx.Module):
    def __init__(self, settings: ModelSettings, vocabulary_size: int, rngs: nnx.Rngs) -> None:
        embedding, encoder = settings.embedding_size, settings.encoder_size
        decoder = settings.decoder_size
        word_vectors = nnx.initializers.normal(0.1)

        def stack(size: int, upper_inputs: int) -> nnx.List[Lstm]:
            inputs = [embedding] + [upper_inputs] * (settings.layers - 1)
            return nnx.List([Lstm(width, size, rngs) for width in inputs])

        def matrix(rows: int, columns: int) -> nnx.Linear:
            return nnx.Linear(rows, columns, use_bias=False, rngs=rngs)

        def table() -> nnx.Param[Array]:
            return nnx.Param(word_vectors(rngs.params(), (vocabulary_size, embedding)))

        self.embedding = table()
        self.forward = stack(encoder, 2 * encoder)
        self.backward = stack(encoder, 2 * encoder)
        # The paper's sizes are equal, so its model has no bridge.
        self.bridge = matrix(encoder, decoder) if encoder != decoder else None
        self.decoder = stack(decoder, decoder)
        self.attention = matrix(2 * encoder, decoder)
        # Luong's tanh(W [context; query]), with W in two halves.
        self.from_context = matrix(2 * encoder, decoder)
        self.from_query = matrix(decoder, decoder)
        self.projection = nnx.Linear(decoder, embedding, rngs=rngs)
        self.output = None if settings.tie_output else table()
        self.output_bias = nnx.Param(jnp.zeros(vocabulary_size))

    def encode(
        self, contexts: Array, dropout: Dropout, precision: str = "float32"
    ) -> tuple[Array, list[Carry]]:
        """Contexts [B, S] to outputs [B, S, 2 × encoder size] and the decoder's first states."""
        mask = contexts.T != PAD
        values = self.embedding[...][contexts.T]
        zeros = jnp.zeros((len(contexts), self.forward[0].recurrent.shape[0]))
        empty, states = Carry(zeros, zeros), []
        for depth, (forward, backward) in enumerate(zip(self.forward, self.backward, strict=True)):
            values = dropout(values, dropout.layers if depth else dropout.inputs)
            ahead, last = forward(empty, values, mask, precision=precision)
            behind, first = backward(empty, values, mask, reverse=True, precision=precision)
            values = jnp.concatenate([ahead, behind], axis=-1)
            state = jax.tree.map(jnp.add, last, first)
            states.append(state if self.bridge is None else Carry(*map(self.bridge, state)))
        return values.swapaxes(0, 1), states

    @property
    def output_table(self) -> Array:
        return (self.embedding if self.output is None else self.output)[...]

    def target_log_probs(
        self, batch: Batch, dropout: Dropout, mesh: Mesh, precision: str = "float32"
    ) -> Array:
        """The teacher-forced log-probability [N] of each of the batch's targets; 0 for padding.

        The products with the weights are made in `precision`, and all else in float32.
        """

        def through(layer: nnx.Linear, rows: Array) -> Array:
            return linear(rows, transposed(layer.kernel[...]), precision)

        encoded, states = self.encode(split_rows(batch.contexts, mesh), dropout, precision)
        values = self.embedding[...][split_rows(batch.inputs, mesh).T]
        for depth, (layer, state) in enumerate(zip(self.decoder, states, strict=True)):
            values = dropout(values, dropout.layers if depth else dropout.inputs)
            values, _ = layer(state, values, batch.inputs.T != PAD, precision=precision)
        queries = values.swapaxes(0, 1)
        # Replies are shorter than contexts, so here the matrices go on the reply's side.
        scores = jnp.einsum("btd,bsd->bts", queries @ self.attention.kernel[...].T, encoded)
        contexts = attention_weights(scores, batch.contexts[:, None] != PAD) @ encoded
        real = batch.rows, batch.positions
        mixed = through(self.from_context, contexts[real]) + through(self.from_query, queries[real])
        attended = dropout(split_rows(jnp.tanh(mixed), mesh), dropout.output)
        projected = through(self.projection, attended) + bias_of(self.projection)
        table, bias = self.output_table, self.output_bias[...]
        logits = linear(projected, table, precision) + bias
        # Not read out of `logits`, whose gradient would then need a large scatter.
        chosen = (projected * table[batch.targets]).sum(axis=-1) + bias[batch.targets]
        return jnp.where(batch.targets != PAD, chosen - jax.nn.logsumexp(logits, axis=-1), 0)


def attention_weights(scores: Array, mask: Array) -> Array:
    # A finite floor, since a batch's filler rows are padding throughout.
    return jax.nn.softmax(jnp.where(mask, scores, -1e30), axis=-1)
