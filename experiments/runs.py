"""The runs behind docs/results.md."""

from dataclasses import dataclass
from statistics import median_low

from experiments.saved_runs import REPORTED_HALF, TUNING_HALF, SavedRuns, Setup
from jaxdial import Beam, DiverseBeam, Greedy, IterativeBeam, Sample
from jaxdial.conversation.dialogues import Example
from jaxdial.search import Strategy

AS_IN_THE_PAPER = {"no_repeat_ngram_size": 1}
ITER_BEAM = IterativeBeam(**AS_IN_THE_PAPER)
FRESH_WEIGHTS = (1, 1.25, 1.5, 2)
MMI_WEIGHTS = (0.25, 0.5, 0.75, 1)
DIVERSITY_PENALTIES = (0.2, 0.5, 1.0)
TEMPERATURES = (0.5, 0.7, 1.0)


def papers_setups(**settings: int) -> dict[str, Setup]:
    """The paper's three searches by name, each with these further `settings`."""
    return {
        "greedy": Setup(Greedy(**settings)),
        "beam": Setup(Beam(**AS_IN_THE_PAPER, **settings)),
        "iter-beam": Setup(IterativeBeam(**AS_IN_THE_PAPER, **settings)),
    }


def criteria_satisfied(chosen: dict, default: dict, people: dict) -> int:
    """How many of the four criteria for tuning a selector hold. The page names them.

    Args:
        chosen: The figures of the selector's replies.
        default: Those of selecting by score.
        people: Those of the recorded replies.
    """
    varied = chosen["distinct_post"][1] >= 0.8
    short = chosen["mean_length"] <= people["mean_length"]
    likely = chosen["log_prob_per_token"] >= 1.25 * default["log_prob_per_token"]
    relevant = chosen["convai2_f1"] >= default["convai2_f1"]
    return sum([varied, short, likely, relevant])


@dataclass
class Experiment(SavedRuns):
    """The whole comparison.

    Attributes:
        tuning_episodes: How many episodes the settings are tuned on.
        episodes: How many the figures come from.
    """

    tuning_episodes: int
    episodes: int

    def run(self) -> dict:
        """Returns the tuned settings as "tuned", and each run's report as `--json` prints it."""
        tuned = self._tune()
        examples = self.examples(REPORTED_HALF, self.episodes)
        fresh = f"fresh:{tuned['fresh']}"
        selectors = ["score", "log-prob", f"mmi:{tuned['mmi']}", "mbr", fresh]
        replayed = papers_setups() | {
            "beam, fresh": Setup(Beam(**AS_IN_THE_PAPER), fresh),
            "iter-beam, fresh": Setup(ITER_BEAM, fresh),
        }
        rivals = {
            "iter-beam, ε 2": Setup(IterativeBeam(min_distance=2, **AS_IN_THE_PAPER)),
            "iter-beam, ε 3": Setup(IterativeBeam(min_distance=3, **AS_IN_THE_PAPER)),
            "beam 75": Setup(Beam(beam_size=75, n_best=75, **AS_IN_THE_PAPER)),
            "diverse-beam": Setup(diverse_beam(tuned["penalty"])),
            "sample": Setup(sampling(tuned["temperature"])),
        }
        return {
            "tuned": tuned,
            "replay": self.decode("replay", replayed, examples, replay=True),
            "gold": self.decode("gold", {"iter-beam": Setup(ITER_BEAM)}, examples),
            "selectors": self.select("gold", selectors),
            "rivals": self.decode("rivals", rivals, examples),
        }

    def _tune(self) -> dict[str, float]:
        """Every setting that is ours to choose."""
        examples = self.examples(TUNING_HALF, self.tuning_episodes)
        return {
            "fresh": self._tune_fresh(examples),
            "mmi": self._tune_mmi(examples),
            **self._tune_rivals(self.examples(TUNING_HALF, self.tuning_episodes // 2)),
        }

    def _tune_fresh(self, examples: list[Example]) -> float:
        setups = {"score": Setup(ITER_BEAM)}
        setups |= {str(weight): Setup(ITER_BEAM, f"fresh:{weight}") for weight in FRESH_WEIGHTS}
        report = self.decode("tuning-fresh", setups, examples, replay=True)
        figures, people = report["strategies"], report["references"]
        satisfied = {
            weight: criteria_satisfied(figures[str(weight)], figures["score"], people)
            for weight in FRESH_WEIGHTS
        }
        most = max(satisfied.values())
        # The middle one of the best has room on both sides.
        return median_low(weight for weight in FRESH_WEIGHTS if satisfied[weight] == most)

    def _tune_mmi(self, examples: list[Example]) -> float:
        self.decode("tuning-mmi", {"iter-beam": Setup(ITER_BEAM)}, examples)
        selectors = [f"mmi:{weight}" for weight in MMI_WEIGHTS]
        figures = self.select("tuning-mmi", selectors)["strategies"]
        return max(MMI_WEIGHTS, key=lambda weight: figures[f"iter-beam mmi:{weight}"]["convai2_f1"])

    def _tune_rivals(self, examples: list[Example]) -> dict[str, float]:
        setups = {f"penalty {value}": Setup(diverse_beam(value)) for value in DIVERSITY_PENALTIES}
        setups |= {f"temperature {value}": Setup(sampling(value)) for value in TEMPERATURES}
        figures = self.decode("tuning-rivals", setups, examples)["strategies"]

        def best(setting: str, values: tuple[float, ...]) -> float:
            return max(values, key=lambda value: figures[f"{setting} {value}"]["best_f1"])

        return {
            "penalty": best("penalty", DIVERSITY_PENALTIES),
            "temperature": best("temperature", TEMPERATURES),
        }


def diverse_beam(penalty: float, **settings: int) -> Strategy:
    """Diverse beam search under the paper's blocking, with these further `settings`."""
    return DiverseBeam(diversity_penalty=penalty, **AS_IN_THE_PAPER, **settings)


def sampling(temperature: float, **settings: int) -> Strategy:
    """Nucleus sampling under the paper's blocking, with these further `settings`."""
    return Sample(temperature=temperature, top_p=0.9, min_length=3, **AS_IN_THE_PAPER, **settings)
