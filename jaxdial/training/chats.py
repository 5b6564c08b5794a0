"""The chats behind the rows of a log, which often repeat the chat so far.

A row belongs to the chat of another if it is that row's beginning, if the other goes on from it
under a new system message or without its oldest turns, or if it holds a second reply to the same
conversation. Each row is tied to one other at most, so chats that merely open alike stay apart.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxdial.conversation.dialogues import Dialogue, is_silence

# A log that keeps only the latest turns drops at most so many from one row to the next.
_MOST_DROPPED_TURNS = 8


class _Beginnings:
    """Numbers the beginnings of dialogues, so that two are compared in constant time."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[object, str], int] = {}

    def of(self, dialogue: Dialogue) -> list[int]:
        """For each turn, a number that stands for the persona and all turns up to this one."""
        numbers: list[int] = []
        for turn in _compared(dialogue):
            key = numbers[-1] if numbers else dialogue.persona, turn
            numbers.append(self._numbers.setdefault(key, len(self._numbers)))
        return numbers


def chats_of(rows: Sequence[Dialogue]) -> list[list[int]]:
    """The indices of each chat's rows. Chats are in the order of their whole rows."""
    beginnings = list(map(_Beginnings().of, rows))
    holders = _holders(rows, beginnings)
    first_to_answer: dict[int, int] = {}
    for index in _longest_first(rows):
        for context in beginnings[index][2::2]:
            first_to_answer.setdefault(context, index)
    tied_to = [
        first_to_answer.get(own[-2], index) if holder == index else holder
        for index, (holder, own) in enumerate(zip(holders, beginnings, strict=True))
    ]
    for earlier, later in _continuations(rows, holders):
        tied_to[earlier] = later
    count = len(rows)
    ties = coo_array((np.ones(count), (np.arange(count), tied_to)), shape=(count, count))
    labels = connected_components(ties, directed=False)[1].tolist()
    chats: dict[int, list[int]] = {labels[holder]: [] for holder in sorted(holders)}
    for index, chat in enumerate(labels):
        chats[chat].append(index)
    return list(chats.values())


def each_reply_once(rows: Sequence[Dialogue], learnt: Iterable[Dialogue] = ()) -> list[Dialogue]:
    """Join rows with their beginnings, and leave any other repeated reply as context only.

    Args:
        rows: Dialogues that end with a reply.
        learnt: Other dialogues, whose replies count as repeated too.

    Returns:
        The dialogues that still have a reply to learn, in their order.
    """
    beginnings = _Beginnings()
    seen = {key for one in learnt for _, key in _replies(one, beginnings)}
    kept = []
    for dialogue in _joined(rows):
        replies = dict(_replies(dialogue, beginnings))
        repeated = {turn for turn, key in replies.items() if key in seen}
        seen.update(replies.values())
        if len(repeated) < len(replies):
            kept.append(replace(dialogue, context_only=dialogue.context_only | repeated))
    return kept


def _replies(dialogue: Dialogue, beginnings: _Beginnings) -> Iterator[tuple[int, tuple[int, str]]]:
    """Each reply to learn, with what tells it from others. Other thoughts make it another."""
    numbers = beginnings.of(dialogue)
    for turn in dialogue.reply_turns:
        yield turn, (numbers[turn], dialogue.reasoning.get(turn, ""))


def _joined(rows: Sequence[Dialogue]) -> list[Dialogue]:
    holders = _holders(rows, list(map(_Beginnings().of, rows)))
    joined = {holder: rows[holder] for holder in sorted(holders)}
    for row, holder in zip(rows, holders, strict=True):
        whole = joined[holder]
        joined[holder] = replace(
            whole,
            context_only=whole.context_only - set(row.reply_turns),
            reasoning={**row.reasoning, **whole.reasoning},
        )
    for _, later in _continuations(rows, holders):
        whole, repeated = joined[holders[later]], range(1, len(rows[later].turns) - 2, 2)
        joined[holders[later]] = replace(whole, context_only=whole.context_only | set(repeated))
    return list(joined.values())


def _holders(rows: Sequence[Dialogue], beginnings: list[list[int]]) -> list[int]:
    """For each row the longest one that begins with it, which may be itself."""
    longest: dict[int, int] = {}
    thoughts: dict[int, str] = {}
    holders = list(range(len(rows)))
    for index in _longest_first(rows):
        numbers = beginnings[index]
        # Logs leave the thoughts out of earlier replies, so only other thoughts make another row.
        own = ((numbers[turn], text) for turn, text in rows[index].reasoning.items())
        if all(thoughts.setdefault(number, text) == text for number, text in list(own)):
            holders[index] = longest.get(numbers[-1], index)
        for number in numbers[1::2]:
            longest.setdefault(number, index)
    return holders


def _continuations(rows: Sequence[Dialogue], holders: list[int]) -> Iterator[tuple[int, int]]:
    """Pairs of rows of which neither begins with the other, though the second adds one exchange."""
    going_on_from = defaultdict(list)
    for index, row in enumerate(rows):
        if len(earlier := _spoken(row)[:-2]) >= 2:
            going_on_from[earlier].append(index)
    for index in sorted(set(holders)):
        turns = _spoken(rows[index])
        for dropped in range(min(len(turns), _MOST_DROPPED_TURNS + 1)):
            later = going_on_from.get(turns[dropped:])
            if later and holders[later[-1]] != index:
                yield index, later.pop()
                break


def _compared(dialogue: Dialogue) -> tuple[str, ...]:
    """Programs often strip a reply when they add it to the history."""
    return tuple(turn.strip() if place % 2 else turn for place, turn in enumerate(dialogue.turns))


def _spoken(dialogue: Dialogue) -> tuple[str, ...]:
    turns = _compared(dialogue)
    return turns[1:] if is_silence(turns[0]) else turns


def _longest_first(rows: Sequence[Dialogue]) -> list[int]:
    return sorted(range(len(rows)), key=lambda index: -len(rows[index].turns))
