"""Conversations, and the (context, reply) examples in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from jaxdial.conversation.text import SILENCE, tokenize

# Chat models expect the user to speak first.
_INSTEAD_OF_SILENCE = "Hi."


class Context(NamedTuple):
    """What a reply answers. The turns alternate, oldest first, and the last is the partner's."""

    history: Sequence[str]
    persona: Sequence[str]


@dataclass(frozen=True)
class Dialogue:
    """One side's view of a conversation.

    Attributes:
        persona: The lines that describe this side.
        turns: They alternate, the partner's first; it is `__SILENCE__` when this side opens.
            If the partner's is also the last, it is a prompt, whose reply is not recorded.
        context_only: The indices of this side's turns that are not to be learnt or scored.
    """

    persona: tuple[str, ...]
    turns: tuple[str, ...]
    context_only: frozenset[int] = frozenset()

    @property
    def ends_with_prompt(self) -> bool:
        """Whether the last turn is the partner's."""
        return len(self.turns) % 2 == 1

    @property
    def reply_turns(self) -> list[int]:
        """The indices of the replies to learn or to give. That to a prompt is past the end."""
        own = range(1, len(self.turns) + 1, 2)
        return [turn for turn in own if turn not in self.context_only]

    def answered(self) -> "Dialogue":
        """The same without a prompt at its end."""
        return replace(self, turns=self.turns[:-1]) if self.ends_with_prompt else self


@dataclass(frozen=True)
class Example:
    """The reply at `turn` of a dialogue, which is number `episode` of its corpus."""

    dialogue: Dialogue
    episode: int
    turn: int

    @property
    def persona(self) -> tuple[str, ...]:
        """The persona of the side that replies."""
        return self.dialogue.persona

    @property
    def history(self) -> tuple[str, ...]:
        """The turns before the reply."""
        return self.dialogue.turns[: self.turn]

    @property
    def context(self) -> Context:
        """The history and the persona together."""
        return Context(self.history, self.persona)

    @property
    def reply(self) -> str:
        """The recorded reply. Where prompts were read, use `reference`."""
        return self.dialogue.turns[self.turn]

    @property
    def reference(self) -> str | None:
        """The recorded reply, or None for a prompt."""
        return self.reply if self.turn < len(self.dialogue.turns) else None


def examples_of(dialogues: Iterable[Dialogue]) -> Iterator[Example]:
    """Every reply of every dialogue, in order."""
    for episode, dialogue in enumerate(dialogues):
        for turn in dialogue.reply_turns:
            yield Example(dialogue, episode, turn)


def texts_of(dialogues: Iterable[Dialogue]) -> Iterator[str]:
    """Every persona line and turn, once each."""
    for dialogue in dialogues:
        yield from dialogue.persona
        yield from dialogue.turns


def is_silence(turn: str) -> bool:
    """Whether a turn says nothing: it is empty, or `__SILENCE__`."""
    return tokenize(turn) in ([], [SILENCE])


def chat_messages(history: Sequence[str], persona: Sequence[str]) -> list[dict[str, str]]:
    """In the form of chat APIs and templates: the persona, then turns from user to user."""
    turns = [""] * (1 - len(history) % 2) + list(history)
    messages = [{"role": "system", "content": "\n".join(persona)}] if persona else []
    for number, turn in enumerate(turns):
        if number % 2:
            messages.append({"role": "assistant", "content": turn})
        else:
            text = _INSTEAD_OF_SILENCE if is_silence(turn) else turn
            messages.append({"role": "user", "content": text})
    return messages
