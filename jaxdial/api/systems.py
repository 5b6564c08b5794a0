"""A model, a strategy and a selector, timed as they answer."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from jaxdial.conversation.dialogues import Context, is_silence
from jaxdial.conversation.replies import Reply, reply_record
from jaxdial.decoding.decoder import Decoder
from jaxdial.decoding.selection import BY_SCORE, Selector
from jaxdial.metrics.tally import Tally
from jaxdial.models.batching import length_batches
from jaxdial.replies.journal import Journal, Result
from jaxdial.search import Strategy
from jaxdial.support.formats import TRANSCRIPTS
from jaxdial.support.progress import ProgressBar

Batch = list[list[int]]  # the token ids of each context

# With a journal, a killed run loses about this much searching, or the batches that were in flight.
_SECONDS_BETWEEN_SAVES = 3
_FEWEST_BATCHES = 2
_REPLIES = TypeAdapter(list[Reply])


class System(NamedTuple):
    """One way of replying: a model, a search, and a choice among its candidates."""

    decoder: Decoder
    strategy: Strategy
    selector: Selector = BY_SCORE

    @property
    def signature(self) -> str:
        """One line that names all three."""
        return self.decoder.signature([self.strategy], self.selector)


@dataclass
class Runner:
    """A system at work in one evaluation.

    Attributes:
        system: What replies.
        rows: How many contexts are searched at once.
        journal: Keeps each batch's replies, and holds those of an earlier attempt.
        bar: Advances by each reply that is searched for.
        tally: Gets the time of the searches, without compilation.
    """

    system: System
    rows: int
    journal: Journal
    bar: ProgressBar
    tally: Tally = field(default_factory=Tally)

    def answer(self, contexts: Sequence[Context]) -> list[Reply]:
        """The selected reply to each context."""
        decoder, strategy, selector = self.system
        encoded = decoder.encode(contexts, strategy)
        # The decoder forms these same batches, so a resumed run also rounds as an unbroken one.
        batches = length_batches([len(context) for context in encoded], self.rows)
        inputs = [[encoded[index] for index in batch] for batch in batches]
        replies: dict[int, Reply] = {}
        for batch, found in zip(batches, self._recall_or_search(inputs), strict=True):
            replies.update(zip(batch, found, strict=True))
        in_order = [replies[index] for index in range(len(contexts))]
        return selector.select(contexts, in_order, self._priors)

    def _recall_or_search(self, batches: list[Batch]) -> Iterator[list[Reply]]:
        keys = [self.journal.next_key(batch) for batch in batches]
        done = 0
        while done < len(batches) and (saved := self.journal.get(keys[done])):
            self.tally.seconds += saved["seconds"]
            yield _REPLIES.validate_python(saved["replies"])
            done += 1
        at_once = _FEWEST_BATCHES if self.journal.keeps else len(batches)
        while done < len(batches):
            part = slice(done, done + at_once)
            found, seconds_each = self._search(batches[part])
            self.journal.save(
                Result(key, {"replies": [*map(asdict, own)], "seconds": seconds_each}, len(own))
                for key, own in zip(keys[part], found, strict=True)
            )
            yield from found
            done += at_once
            at_once = max(_FEWEST_BATCHES, int(_SECONDS_BETWEEN_SAVES / seconds_each))

    def _search(self, batches: list[Batch]) -> tuple[list[list[Reply]], float]:
        """Each batch's replies, and the mean time of a batch."""
        decoder, strategy, _ = self.system
        contexts = [context for batch in batches for context in batch]
        decoder.prepare(contexts, strategy, self.rows)
        began = time.perf_counter()
        replies = iter(decoder.search(contexts, strategy, self.rows, self.bar.update))
        seconds = time.perf_counter() - began
        self.tally.seconds += seconds
        return [list(islice(replies, len(batch))) for batch in batches], seconds / len(batches)

    def _priors(self, texts: list[str]) -> list[float]:
        return self.journal.numbers(texts, lambda: self.system.decoder.priors(texts))


def transcript(
    name: str, persona: Sequence[str], turns: Sequence[tuple[str, str | Reply]], **more: Any
) -> dict[str, Any]:
    """A conversation in the form of a study's export.

    Args:
        name: The system's name.
        persona: The system's persona.
        turns: Each one's speaker, and its recorded text or generated reply. Silence is left out.
        **more: Further fields of the record.
    """
    return {
        "format_version": TRANSCRIPTS.version,
        "system": name,
        **more,
        "system_persona": persona,
        "turns": [
            {"speaker": speaker}
            | (reply_record(said) if isinstance(said, Reply) else {"text": said})
            for speaker, said in turns
            if isinstance(said, Reply) or not is_silence(said)
        ],
    }
