"""Compare the searches and selectors on a fine-tuned model, for the end of docs/results.md."""

import argparse
import logging
import math
from dataclasses import dataclass
from pathlib import Path

from experiments import page
from experiments.runs import AS_IN_THE_PAPER, diverse_beam, papers_setups, sampling
from experiments.saved_runs import REPORTED_HALF, SavedRuns, Setup, decoder_of
from jaxdial import Beam, PhraseBeam
from jaxdial.conversation.dialogues import examples_of
from jaxdial.conversation.text import tokenize
from jaxdial.dialogues import read_dialogues
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.files import write_bytes

MAX_LENGTH = 32
# As tuned for the bundled model in docs/results.md.
SELECTORS = ["score", "log-prob", "mmi:0.25", "mbr", "fresh:1.5"]
DIVERSITY_PENALTY, TEMPERATURE = 1.0, 0.7


@dataclass
class TunedExperiment(SavedRuns):
    """The comparison on one model.

    Attributes:
        model: The fine-tuned model's folder.
        episodes: How many episodes it answers.
    """

    model: str
    episodes: int

    def run(self) -> dict:
        """Returns the perplexity per word, and each run's report as `--json` prints it."""
        fit = self.saved("perplexity", self._perplexity)
        examples = self.examples(REPORTED_HALF, self.episodes)
        short = {"max_length": MAX_LENGTH}
        searches = papers_setups(**short) | {
            "phrase-beam": Setup(PhraseBeam(min_length=3, **AS_IN_THE_PAPER, **short)),
            "sample": Setup(sampling(TEMPERATURE, **short)),
        }
        rivals = {
            "diverse-beam": Setup(diverse_beam(DIVERSITY_PENALTY, **short)),
            "beam 75": Setup(Beam(beam_size=75, n_best=75, **AS_IN_THE_PAPER, **short)),
        }
        return fit | {
            "searches": self.decode("searches", searches, examples, self.model),
            "selectors": self.select("searches", SELECTORS, self.model),
            "rivals": self.decode("rivals", rivals, examples, self.model),
        }

    def _perplexity(self) -> dict:
        """That of `decode --data` on every eighth dialogue, without its search."""
        examples = list(examples_of(read_dialogues(self.data)[::8]))
        decoder = decoder_of(self.model)
        log_probs = decoder.score([decoder.pair(one.context, one.reply) for one in examples])
        words_and_ends = sum(len(tokenize(one.reply)) + 1 for one in examples)
        return {"perplexity_per_word": math.exp(-float(log_probs.sum()) / words_and_ends)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="the fine-tuned model's folder")
    parser.add_argument("--data", type=Path, required=True, help="Persona-Chat's validation set")
    parser.add_argument("--episodes", type=int, default=16)
    parser.add_argument("--page", type=Path, default=Path("docs/results.md"))
    given = parser.parse_args()
    logging.getLogger("jaxdial").setLevel(logging.INFO)
    keep_compiled_programs()
    folder = given.model / f"results-{given.data.stem}-{given.episodes}"
    folder.mkdir(exist_ok=True)
    experiment = TunedExperiment(given.data, folder, str(given.model), given.episodes)
    found = experiment.run()
    searches = page.systems_of(found["searches"]) | page.systems_of(found["rivals"])
    page.write_plot(folder / "searches.png", searches)
    values = {"found": found, "searches": searches, "experiment": experiment}
    section = page.filled("results-tuned.md.jinja", max_length=MAX_LENGTH, **values)
    write_bytes(given.page, (page.parts(given.page)[0] + section).encode())


if __name__ == "__main__":
    main()
