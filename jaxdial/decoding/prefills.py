"""Replies whose beginning is given."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.models.loading import DialogueModel
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.settings import MAX_LENGTH
from jaxdial.support.errors import JaxdialError


class Prefill(NamedTuple):
    """The beginning of a reply, as its model spells it.

    Attributes:
        text: What every candidate begins with.
        read: Its tokens, if the model reads them as the end of its prompt.
        fed: Its tokens, if the model must step through them, as an encoder-decoder must.
    """

    text: str
    read: list[int]
    fed: list[int]

    @classmethod
    def of(cls, model: DialogueModel, given: str) -> "Prefill":
        # A word's token holds the space before it, so a model is lost after a space of its own.
        text = given.rstrip(" ")
        tokens = model.encode_prefill(text) if text else []
        most = model.max_context // 2 if model.window else MAX_LENGTH
        if len(tokens) > most:
            raise JaxdialError(
                f"The prefill has {len(tokens):,} tokens, and this model takes {most:,}. "
                "Shorten it."
            )
        read, fed = (tokens, []) if model.window else ([], tokens)
        return cls(model.as_written(text) if tokens else "", read, fed)

    def continuation(self, model: DialogueModel, tokens: list[int]) -> str:
        """The text that `tokens` add. Decoded alone, they could lose their first space."""
        given = self.read + self.fed
        return model.decode(given + tokens)[len(model.decode(given)) if given else 0 :]


class Prefilled(NamedTuple):
    """`model`, for contexts that come with the tokens [P] to feed it first.

    Those are the start token and a prefill, padded with `NO_TOKEN`. The last is left for the
    search's first step.
    """

    model: Any

    def start(self, context: tuple[Array, Array], max_length: int) -> tuple[Any, Any]:
        prompt, fed = context
        memory, state = self.model.start(prompt, max_length + len(fed))
        last = (fed != NO_TOKEN).sum(dtype=jnp.int32) - 1

        def feed(position: Array, state: Any) -> Any:
            return self.model.step(memory, state, fed[position], position)[1]

        return (memory, fed[last], last), jax.lax.fori_loop(jnp.int32(0), last, feed, state)

    def step(self, memory: Any, state: Any, token: Array, position: Array) -> Any:
        own, last_token, offset = memory
        token = jnp.where(position == 0, last_token, token)
        return self.model.step(own, state, token, offset + position)
