"""Decoding runs that are saved, so that an interrupted experiment goes on."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxdial
from jaxdial.conversation.dialogues import Example, examples_of
from jaxdial.decoding.decoder import load_decoder
from jaxdial.decoding.selection import selector_of
from jaxdial.dialogues import read_dialogues
from jaxdial.replies.journal import Journal
from jaxdial.replies.writing import record_writer
from jaxdial.search import Strategy
from jaxdial.simulation.corpus import answer_corpus
from jaxdial.support.files import write_bytes
from jaxdial.systems.model import ModelSystem

TUNING_HALF, REPORTED_HALF = 0, 1

decoder_of = cache(partial(load_decoder, precision="float32"))


class Setup(NamedTuple):
    """A row of a table: a search, and the selector that chooses among its candidates."""

    strategy: Strategy
    selector: str = "score"


@dataclass
class SavedRuns:
    """Runs on one file of dialogues.

    Attributes:
        data: The file. Its first half is for tuning, and its second for the pages.
        folder: Where the runs are saved.
    """

    data: Path
    folder: Path

    def examples(self, half: int, episodes: int) -> list[Example]:
        """The examples in a seeded sample of the episodes in one half of the file."""
        dialogues = read_dialogues(self.data)
        places = np.array_split(np.arange(len(dialogues)), 2)[half]
        chosen = np.random.default_rng(0).permutation(places)[:episodes]
        return list(examples_of(dialogues[place] for place in chosen))

    def saved(self, name: str, run: Callable[[], dict]) -> dict:
        """The report called `name`. `run` makes it, unless it is in the folder already."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            write_bytes(path, json.dumps(run()).encode())
        return json.loads(path.read_text())

    def decode(
        self,
        name: str,
        setups: dict[str, Setup],
        examples: list[Example],
        model: str | None = None,
        replay: bool = False,
    ) -> dict:
        """Answer `examples` under each setup, and keep the candidates for `select`."""

        def run() -> dict:
            systems = {
                label: ModelSystem(decoder_of(model), setup.strategy, selector_of(setup.selector))
                for label, setup in setups.items()
            }
            with record_writer(self.folder / f"{name}.jsonl") as write:
                return answer_corpus(systems, examples, replay, write, Journal())

        return self.saved(name, run)

    def select(self, name: str, selectors: list[str], model: str | None = None) -> dict:
        """Choose again among the candidates of the run called `name`."""

        def run() -> dict:
            needs_model = any(selector.startswith("mmi") for selector in selectors)
            candidates = self.folder / f"{name}.jsonl"
            return dict(
                jaxdial.select(candidates, select=selectors, model=model if needs_model else None)
            )

        return self.saved(f"{name}-selected", run)
