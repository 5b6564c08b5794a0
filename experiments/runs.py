"""The runs behind docs/results.md. Each is saved, so an interrupted experiment goes on."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median_low

import numpy as np

from jaxdial import Beam, DiverseBeam, Greedy, IterativeBeam, Sample
from jaxdial.conversation.dialogues import Example, examples_of
from jaxdial.corpus import read_dialogues
from jaxdial.decoding.decoder import load_decoder
from jaxdial.decoding.selection import selector_of
from jaxdial.evaluation.candidates import select_again
from jaxdial.evaluation.recorded import evaluate
from jaxdial.evaluation.systems import System
from jaxdial.search import Strategy
from jaxdial.support.files import atomic_write, write_bytes

PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRETRAINED_MAX_LENGTH = 24
AS_IN_THE_PAPER = {"no_repeat_ngram_size": 1}
ITER_BEAM = IterativeBeam(**AS_IN_THE_PAPER)
FRESH_WEIGHTS, MMI_WEIGHTS = (1, 1.25, 1.5, 2), (0.25, 0.5, 0.75, 1)
DIVERSITY_PENALTIES, TEMPERATURES = (0.2, 0.5, 1.0), (0.5, 0.7, 1.0)

decoder_of = cache(partial(load_decoder, precision="float32"))


def papers_strategies(**more: int) -> dict[str, Strategy]:
    rules = AS_IN_THE_PAPER | more
    return {"greedy": Greedy(**more), "beam": Beam(**rules), "iter-beam": IterativeBeam(**rules)}


def targets(chosen: dict, default: dict, people: dict) -> dict[str, bool]:
    """What a selector must do to be recommended."""
    return {
        "distinct": chosen["distinct_post"][1] >= 0.8,
        "length": chosen["mean_length"] <= people["mean_length"],
        "likelihood": chosen["log_prob_per_token"] >= 1.25 * default["log_prob_per_token"],
        "f1": chosen["f1"] >= default["f1"],
    }


@dataclass
class Experiment:
    data: Path
    folder: Path
    tuning_episodes: int
    episodes: int
    pretrained_episodes: int

    def examples(self, half: int, count: int) -> list[Example]:
        """A seeded sample of the file's first half, for tuning, or of its second."""
        dialogues = read_dialogues(self.data)
        places = np.array_split(np.arange(len(dialogues)), 2)[half]
        chosen = np.random.default_rng(0).permutation(places)[:count]
        return list(examples_of(dialogues[place] for place in chosen))

    def saved(self, name: str, run: Callable[[], dict]) -> dict:
        if not (path := self.folder / f"{name}.json").exists():
            write_bytes(path, json.dumps(run()).encode())
        return json.loads(path.read_text())

    def decode(
        self, name: str, rows: dict, examples: list, model: str | None = None, replay: bool = False
    ) -> dict:
        """`rows` holds each system's strategy, or (strategy, selector)."""

        def run() -> dict:
            pairs = {
                n: row if isinstance(row, tuple) else (row, "score") for n, row in rows.items()
            }
            systems = {
                n: System(decoder_of(model), s, selector_of(by)) for n, (s, by) in pairs.items()
            }
            with atomic_write(self.folder / f"{name}.jsonl") as output:
                return evaluate(systems, examples, replay=replay, output=output)

        return self.saved(name, run)

    def select(self, name: str, selectors: list[str], model: str | None = None) -> dict:
        path, chosen = self.folder / f"{name}.jsonl", [*map(selector_of, selectors)]
        run = partial(select_again, path, chosen, lambda _: decoder_of(model).priors)
        return self.saved(f"{name}-selected", run)

    def tune(self) -> dict:
        """Every setting that is ours to choose."""
        examples = self.examples(0, self.tuning_episodes)
        rows = {"score": ITER_BEAM} | {
            w: (ITER_BEAM, f"fresh:{w}") for w in map(str, FRESH_WEIGHTS)
        }
        replay = self.decode("tuning-fresh", rows, examples, replay=True)
        fresh = replay["strategies"]
        met = {
            w: sum(targets(fresh[str(w)], fresh["score"], replay["references"]).values())
            for w in FRESH_WEIGHTS
        }
        self.decode("tuning-mmi", {"iter-beam": ITER_BEAM}, examples)
        mmi = self.select("tuning-mmi", [f"mmi:{w}" for w in MMI_WEIGHTS])["strategies"]
        rows = {f"penalty {p}": _diverse(p) for p in DIVERSITY_PENALTIES}
        rows |= {f"temperature {t}": _sample(t) for t in TEMPERATURES}
        rivals = self.decode("tuning-rivals", rows, self.examples(0, self.tuning_episodes // 2))[
            "strategies"
        ]
        return {
            # The middle one of those that meet the most targets has room on both sides.
            "fresh": median_low(w for w in met if met[w] == max(met.values())),
            "mmi": max(MMI_WEIGHTS, key=lambda w: mmi[f"iter-beam mmi:{w}"]["f1"]),
            "penalty": max(DIVERSITY_PENALTIES, key=lambda p: rivals[f"penalty {p}"]["best_f1"]),
            "temperature": max(TEMPERATURES, key=lambda t: rivals[f"temperature {t}"]["best_f1"]),
        }

    def run(self) -> dict:
        tuned, examples = self.tune(), self.examples(1, self.episodes)
        fresh = f"fresh:{tuned['fresh']}"
        selectors = ["score", "log-prob", f"mmi:{tuned['mmi']}", "mbr", fresh]
        replayed = papers_strategies() | {
            "beam, fresh": (Beam(**AS_IN_THE_PAPER), fresh),
            "iter-beam, fresh": (ITER_BEAM, fresh),
        }
        rivals = {
            "iter-beam, ε 2": IterativeBeam(min_distance=2, **AS_IN_THE_PAPER),
            "iter-beam, ε 3": IterativeBeam(min_distance=3, **AS_IN_THE_PAPER),
            "beam 75": Beam(beam_size=75, n_best=75, **AS_IN_THE_PAPER),
            "diverse-beam": _diverse(tuned["penalty"]),
            "sample": _sample(tuned["temperature"]),
        }
        few, short = (
            self.examples(1, self.pretrained_episodes),
            {"max_length": PRETRAINED_MAX_LENGTH},
        )
        return {
            "tuned": tuned,
            "replay": self.decode("replay", replayed, examples, replay=True),
            "gold": self.decode("gold", {"iter-beam": ITER_BEAM}, examples),
            "selectors": self.select("gold", selectors),
            "rivals": self.decode("rivals", rivals, examples),
            "pretrained": self.decode("pretrained", papers_strategies(**short), few, PRETRAINED),
            "pretrained_selectors": self.select("pretrained", ["score", "mbr", fresh], PRETRAINED),
        }


def _diverse(penalty: float) -> Strategy:
    return DiverseBeam(diversity_penalty=penalty, **AS_IN_THE_PAPER)


def _sample(temperature: float) -> Strategy:
    return Sample(temperature=temperature, top_p=0.9, min_length=3, **AS_IN_THE_PAPER)
