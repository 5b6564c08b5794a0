"""A model, a strategy and a selector, timed as they answer."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from jaxdial.conversation.dialogues import Context, is_silence
from jaxdial.conversation.replies import Reply
from jaxdial.decoding.decoder import Decoder
from jaxdial.decoding.selection import BY_SCORE, Selector
from jaxdial.evaluation.tally import Tally
from jaxdial.search import Strategy
from jaxdial.support.formats import TRANSCRIPTS
from jaxdial.support.progress import ProgressBar


class System(NamedTuple):
    decoder: Decoder
    strategy: Strategy
    selector: Selector = BY_SCORE

    @property
    def signature(self) -> str:
        return self.decoder.signature([self.strategy], self.selector)

    def answer(
        self, contexts: Sequence[Context], rows: int, tally: Tally, bar: ProgressBar
    ) -> list[Reply]:
        """The tally gets the time of the search alone, without compilation."""
        encoded = self.decoder.encode(contexts, self.strategy)
        self.decoder.prepare(encoded, self.strategy, rows)
        began = time.perf_counter()
        replies = self.decoder.search(encoded, self.strategy, rows, bar.update)
        tally.seconds += time.perf_counter() - began
        return self.selector.select(contexts, replies, self.decoder.priors)


def transcript(
    name: str, persona: Sequence[str], turns: Sequence[tuple[str, str | Reply]], **more: Any
) -> dict[str, Any]:
    """In the form of a study's export. `turns` are (speaker, recorded text or generated reply)."""
    return {
        "format_version": TRANSCRIPTS.version,
        "system": name,
        **more,
        "system_persona": persona,
        "turns": [
            {"speaker": speaker} | (asdict(said) if isinstance(said, Reply) else {"text": said})
            for speaker, said in turns
            if isinstance(said, Reply) or not is_silence(said)
        ],
    }
