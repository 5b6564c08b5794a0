"""Quality against diversity, for 15 long answers of a chat model to each prompt.

The prompts on odd lines (the first, the third, …) are for tuning, and the others for reporting.
Each system's answers are kept in the output folder, so they can be read, and a run can go on.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

import jaxdial
from jaxdial import DiverseBeam, IterativeBeam, PhraseBeam, Sample
from jaxdial.metrics.jackknife import Scale, interval
from jaxdial.metrics.paper import distinct_n
from jaxdial.metrics.tally import Tally, Values
from jaxdial.reporting.figures import BLUE, GREY, ORANGE, canvas, rendered
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.files import make_folder, write_bytes

MODEL, EMBEDDER = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
PLAIN = {"max_length": 128, "no_repeat_ngram_size": 0}
SYSTEMS = {
    "phrase-beam": PhraseBeam(**PLAIN),
    "sampling at 0.7": Sample(temperature=0.7, top_p=0.9, **PLAIN),
    "sampling at 1.0": Sample(top_p=0.9, **PLAIN),
    "phrase-beam, penalty 0.5": PhraseBeam(phrase_penalty=0.5, **PLAIN),
    "diverse-beam, width 1": DiverseBeam(beam_size=1, diversity_penalty=2, min_length=3, **PLAIN),
    "iter-beam": IterativeBeam(min_length=3, **PLAIN),
}
QUALITY, DISTINCT = "log-prob per token", "distinct-2"
BETWEEN, TO_PROMPT = "cosine between answers", "cosine to the prompt"


def answers_of(bot: jaxdial.Responder, prompts: list, name: str, folder: Path) -> list[list[dict]]:
    """Each prompt's candidates, from the folder if this strategy's are there."""
    path, strategy = folder / f"{name}.json", SYSTEMS[name]
    asked = {"strategy": repr(strategy), "prompts": prompts}
    if not path.exists() or json.loads(path.read_bytes())["asked"] != asked:
        replies = bot.reply_batch(prompts, strategy=strategy, batch_size=5)
        answers = [[*map(asdict, reply.candidates)] for reply in replies]
        write_bytes(path, json.dumps({"asked": asked, "answers": answers}).encode())
    return json.loads(path.read_bytes())["answers"]


class Embedder:
    """Sentence vectors of unit length: the mean over tokens, as the model's card describes."""

    def __init__(self) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(EMBEDDER)
        self._model = AutoModel.from_pretrained(EMBEDDER).requires_grad_(False)

    def __call__(self, texts: list[str]) -> np.ndarray:
        batch = self._tokenizer(
            texts, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        hidden = self._model(**batch).last_hidden_state
        sums = (hidden * batch["attention_mask"][..., None]).sum(dim=1).numpy()
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def figures_of(prompts: list, answers: list[list[dict]], embed: Embedder) -> Values:
    """Each figure's mean over prompts, then the same without each of them."""
    tally = Tally()
    for messages, candidates in zip(prompts, answers, strict=True):
        texts = [candidate["text"] for candidate in candidates]
        prompt, *vectors = embed([messages[-1]["content"], *texts])
        cosines = np.inner(vectors, vectors)[np.triu_indices(len(texts), 1)]
        tokens = sum(len(candidate["tokens"]) + 1 for candidate in candidates)
        found = {
            QUALITY: sum(candidate["log_prob"] for candidate in candidates) / tokens,
            DISTINCT: distinct_n(texts, [2])[0],
            BETWEEN: cosines.mean() if len(cosines) else 1,
            TO_PROMPT: np.inner(vectors, prompt).mean(),
            "tokens": tokens / len(texts) - 1,
        }
        tally.add_parts({name: (value, 1) for name, value in found.items()})
    return tally.resampled()


def _interval(values: np.ndarray) -> np.ndarray:
    return np.array(interval(values, Scale()) or [values[0]] * 2)


def table(figures: dict[str, Values]) -> str:
    """Every system, then the first one's paired differences from each kind of sampling."""
    (first, ours), rows = next(iter(figures.items())), dict(figures)
    for name, theirs in figures.items():
        if name.startswith("sampling"):
            rows[f"{first} − {name}"] = {key: ours[key] - theirs[key] for key in ours}

    def cell(key: str, values: np.ndarray) -> str:
        if key == "tokens":
            return f"{values[0]:.0f}".replace("-", "−")
        return "{:.3f} [{:.3f}, {:.3f}]".format(values[0], *_interval(values)).replace("-", "−")

    lines = [["", *ours], ["---", *["--:"] * len(ours)]]
    lines += [[name, *(cell(*item) for item in found.items())] for name, found in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(figures: dict[str, Values], path: Path) -> None:
    colours = {PhraseBeam: ORANGE, Sample: BLUE}
    with canvas(8.5, 3.8, columns=2) as (figure, panels):
        for axes, across in zip(panels, (DISTINCT, BETWEEN), strict=True):
            for (name, found), marker in zip(figures.items(), "osD^vP", strict=False):
                x, y = found[across], found[QUALITY]
                errors = [abs(_interval(values) - values[0])[:, None] for values in (y, x)]
                colour = colours.get(type(SYSTEMS[name]), GREY)
                axes.errorbar(x[0], y[0], *errors, fmt=marker, color=colour, label=name, lw=0.8)
            axes.grid(True)
        panels[0].set(xlabel=f"{DISTINCT} (more varied →)", ylabel=f"{QUALITY} (likelier ↑)")
        panels[1].set_xlabel(f"{BETWEEN} (more varied →)")
        panels[1].invert_xaxis()
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=3)
    write_bytes(path, rendered(figure, "png"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path, help='JSON Lines with "messages"')
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--tuning", action="store_true", help="use the prompts for tuning")
    parser.add_argument("--only", choices=SYSTEMS, action="append")
    parser.add_argument("--out", type=Path, default=Path("runs/long-answers"))
    arguments = parser.parse_args()
    lines = arguments.prompts.read_text("utf-8").splitlines()
    prompts = [json.loads(line)["messages"] for line in lines[0 if arguments.tuning else 1 :: 2]]
    half = "tuning" if arguments.tuning else "reporting"
    folder = arguments.out / f"{Path(arguments.model).name}-{arguments.precision}-{half}"
    make_folder(folder)
    keep_compiled_programs()
    bot, embed = jaxdial.load(arguments.model, precision=arguments.precision), Embedder()
    figures = {
        name: figures_of(prompts, answers_of(bot, prompts, name, folder), embed)
        for name in arguments.only or SYSTEMS
    }
    print(table(figures))
    plot(figures, folder / "quality-diversity.png")


if __name__ == "__main__":
    main()
