"""Cutting a conversation to fit a model's window."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from jaxdial.conversation.dialogues import Context, chat_messages, reworded, turns_from
from jaxdial.models.transformers.prompts import Messages
from jaxdial.support.errors import JaxdialError

_GAP = " [...] "


class Fitted(NamedTuple):
    """The `messages` that fit, without the oldest `dropped_turns`, and whether any is `cut`."""

    messages: Messages
    dropped_turns: int = 0
    cut: bool = False


def fitted_messages(context: Context, fits: Callable[[Messages], bool]) -> Fitted:
    """Drop the oldest turns until it fits, and cut a message that would not fit by itself.

    Such a message loses its middle, since instructions stand at its ends. The persona, if it must
    be cut with the last message, loses its end.
    """
    history, persona = list(context.history), "\n".join(context.persona)

    def messages(turns: list[str], about: str = persona) -> Messages:
        return chat_messages(turns, [about] if about else [])

    def longest_that_fits(build: Callable[[int], Messages], longest: int) -> Messages | None:
        lengths = range(longest, 0, -1)
        first = bisect_left(lengths, True, key=lambda most: fits(build(most)))
        return build(lengths[first]) if first < len(lengths) else None

    if fits(whole := messages(history)):
        return Fitted(whole)
    starts = range(1 - len(history) % 2, len(history), 2)  # the partner's turns
    found = bisect_left(starts, True, key=lambda first: fits(messages(turns_from(history, first))))
    if found == len(starts):
        dropped = max(0, len(history) - 1)
        last = turns_from(history, dropped)
        cut = longest_that_fits(
            lambda most: messages([_within(turn, most) for turn in last], persona[:most]),
            max(len(message["content"]) for message in messages(last)),
        )
        if cut is None:
            raise JaxdialError("The model's window has no room for a prompt. Lower --max-length.")
        return Fitted(cut, dropped, cut=True)
    if found:
        # A document that is past the window must not vanish as if it were an old turn.
        document, *rest = turns_from(history, starts[found - 1])
        if not fits(messages([document])):
            cut = longest_that_fits(
                lambda n: messages([_within(document, n), *rest]), len(document)
            )
            if cut:
                return Fitted(cut, starts[found - 1], cut=True)
    return Fitted(messages(turns_from(history, starts[found])), starts[found])


def _within(turn: str, most: int) -> str:
    """The first and the last of a turn's characters, `most` in all."""

    def ends(text: str) -> str:
        if len(text) <= most + len(_GAP):
            return text
        return text[: most // 2] + _GAP + text[most // 2 - most :]

    return reworded(turn, ends)
