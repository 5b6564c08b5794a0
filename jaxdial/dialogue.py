"""Conversations, and the (context, reply) examples in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Dialogue:
    """One side's view of a conversation.

    The turns alternate, the partner's first; it is `__SILENCE__` when this side opens.
    The first `given` turns, an even number, are context only and hold no reply to learn.
    """

    persona: tuple[str, ...]
    turns: tuple[str, ...]
    given: int = 0


@dataclass(frozen=True)
class Example:
    """The reply at `turn` of a dialogue, which is number `episode` of its corpus."""

    dialogue: Dialogue
    episode: int
    turn: int

    @property
    def persona(self) -> tuple[str, ...]:
        return self.dialogue.persona

    @property
    def history(self) -> tuple[str, ...]:
        return self.dialogue.turns[: self.turn]

    @property
    def reply(self) -> str:
        return self.dialogue.turns[self.turn]


def examples_of(dialogues: Iterable[Dialogue]) -> Iterator[Example]:
    """Every reply of every dialogue, in order."""
    for episode, dialogue in enumerate(dialogues):
        for turn in range(dialogue.given + 1, len(dialogue.turns), 2):
            yield Example(dialogue, episode, turn)


def texts_of(dialogues: Iterable[Dialogue]) -> Iterator[str]:
    """Every persona line and turn, once each."""
    for dialogue in dialogues:
        yield from dialogue.persona
        yield from dialogue.turns
