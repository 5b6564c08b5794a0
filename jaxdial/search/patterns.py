"""Finding strings in a hypothesis's text, however its tokens spell them.

Shapes: V tokens in the vocabulary, L tokens at most in a hypothesis, W bytes to look back,
P beginnings of strings, N ways to complete one.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdial.search.constraints import NO_TOKEN

ANY_BYTE = -1


class Patterns(NamedTuple):
    """A set of strings, as the ways in which one more token can complete one of them.

    Token `tokens[n]` does so if the text ends with `beginnings[after[n]]`. Bytes are listed from
    the last to the first, and the text is taken to begin with zero bytes.
    """

    spellings: Array  # [V, W] each token's last bytes
    sizes: Array  # [V] how many bytes it has
    beginnings: Array  # [P, W] filled up with ANY_BYTE
    after: Array  # [N]
    tokens: Array  # [N]

    def completing(self, tokens: Array, length: Array) -> Array:
        """List the tokens [N] that would complete a string after the first `length` of `tokens`."""
        same = (self.beginnings == self._last_bytes(tokens, length)) | (self.beginnings == ANY_BYTE)
        return jnp.where(same.all(axis=-1)[self.after], self.tokens, NO_TOKEN)

    def just_completed(self, tokens: Array, length: Array) -> Array:
        """Whether the last of the first `length` of `tokens` [L] completed a string."""
        return (length > 0) & (self.completing(tokens, length - 1) == tokens[length - 1]).any()

    def _last_bytes(self, tokens: Array, length: Array) -> Array:
        """[W]. A token has at least one byte, so the last W tokens hold them."""
        back = jnp.arange(self.spellings.shape[1])
        recent = tokens[jnp.maximum(length - 1 - back, 0)]
        sizes = jnp.where(back < length, self.sizes[recent], 0)
        reach = jnp.cumsum(sizes)
        holder = jnp.minimum((reach <= back[:, None]).sum(axis=-1), len(back) - 1)
        found = self.spellings[recent[holder], back - (reach - sizes)[holder]]
        return jnp.where(back < reach[-1], found, 0)
