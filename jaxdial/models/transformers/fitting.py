"""Cutting a conversation to fit a model's window."""

import logging
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from jaxdial.conversation.dialogues import Context, chat_messages
from jaxdial.models.transformers.prompts import Messages
from jaxdial.support.errors import JaxdialError

log = logging.getLogger(__name__)


def fitted_messages(context: Context, fits: Callable[[Messages], bool]) -> Messages:
    """Drop the oldest turns until it fits. Then cut the persona's end and the last turn's start."""
    history, persona = list(context.history), "\n".join(context.persona)

    def messages(turns: list[str], about: str) -> Messages:
        return chat_messages(turns, [about] if about else [])

    def from_turn(first: int) -> Messages:
        return messages(history[first:], persona)

    def shortened(most: int) -> Messages:
        return messages([turn[-most:] for turn in history[-1:]], persona[:most])

    def first_that_fits(build: Callable[[int], Messages], steps: range) -> Messages | None:
        first = bisect_left(steps, True, key=lambda step: fits(build(step)))
        return build(steps[first]) if first < len(steps) else None

    if fits(whole := from_turn(0)):
        return whole
    partners_turns = range(1 - len(history) % 2, len(history), 2)
    lengths = range(max(map(len, [persona, *history[-1:]])), 0, -1)
    if fitted := first_that_fits(from_turn, partners_turns):
        return fitted
    if fitted := first_that_fits(shortened, lengths):
        _warn_once()
        return fitted
    raise JaxdialError("The model's window has no room for a prompt. Lower --max-length.")


@cache
def _warn_once() -> None:
    log.warning("A message or a persona is too long for the model's window, and is cut to fit.")
