"""The tables of docs/long-answers.md: 15 answers of a chat model to each question, in many ways.

The questions on odd lines (the first, the third, …) are for tuning, and the others for reporting.
All answers are kept in the output folder, so they can be read, and a run can go on.
"""

import argparse
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import jaxdial
from experiments.answer_lists import ListedQuestion, is_refusal, read_questions
from experiments.answering import COUNT, LIST, METHODS, Answers, answers_of
from jaxdial.metrics.jackknife import Scale, interval
from jaxdial.metrics.paper import distinct_n
from jaxdial.metrics.tally import Tally, Values
from jaxdial.support.cache import keep_compiled_programs

MODEL, EMBEDDER = "HuggingFaceTB/SmolLM2-360M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
SHORT, LONG = 24, 128
WITH_SAMPLING = ["idea-beam", "sampling at 0.7", "sampling at 1.0", "sampling at 1.5"]
DIFFERENT = "different right answers"

Figures = dict[str, float]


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


def many_answers(question: ListedQuestion, answers: Answers, name: str) -> Figures:
    """A reply counts for the first right answer that it names, and a list for its first 15."""
    texts = [one["text"] for one in answers]
    most = COUNT if name == LIST else 1
    named = [answer for text in texts for answer in question.named(text)[:most]]
    return {
        DIFFERENT: len(set(named)),
        "right": len(named) / COUNT if name == LIST else len(named) / len(texts),
        "refusals": np.mean([*map(is_refusal, texts)]),
    }


def one_answer(question: ListedQuestion, answers: Answers, name: str) -> Figures:
    right = [bool(question.named(one["text"])) for one in answers]
    candidates = len({one["text"] for one in answers})
    return {"right": np.mean(right), "best is right": right[0], "candidates": candidates}


def any_answer(question: ListedQuestion, answers: Answers, name: str) -> Figures:
    return {"one is right": any(question.named(one["text"]) for one in answers)}


def open_ended(question: ListedQuestion, answers: Answers, name: str) -> Figures:
    texts, tokens = [one["text"] for one in answers], [one["tokens"] for one in answers]
    vectors = _embedder()(texts)
    runs = [[tuple(one[n : n + 4]) for n in range(len(one) - 3)] for one in tokens]
    length = sum(len(one) + 1 for one in tokens)
    return {
        "log-prob per token": sum(one["log_prob"] for one in answers) / length,
        "cosine": np.inner(vectors, vectors)[np.triu_indices(len(texts), 1)].mean(),
        "distinct-2": distinct_n(texts, [2])[0],
        "repeated": np.mean([1 - len(set(one)) / len(one) if one else 0 for one in runs]),
    }


_embedder = cache(Embedder)


class Comparison(NamedTuple):
    figures: Callable[[ListedQuestion, Answers, str], Figures]
    methods: list[str]
    length: int = SHORT


COMPARISONS = {
    "many_answers": Comparison(many_answers, [name for name in METHODS if name != "greedy"]),
    "one_answer": Comparison(one_answer, WITH_SAMPLING[:2]),
    "sums_and_riddles": Comparison(any_answer, WITH_SAMPLING),
    "open": Comparison(open_ended, [*WITH_SAMPLING[:3], "phrase-beam"], LONG),
}


def table(figures: dict[str, Values]) -> str:
    """Every method, then the first one's paired differences from each kind of sampling."""
    (first, ours), rows = next(iter(figures.items())), dict(figures)
    for name, theirs in figures.items():
        if name.startswith("sampling") and name != first:
            rows[f"{first} − {name}"] = {key: ours[key] - theirs[key] for key in ours}

    def cell(values: np.ndarray) -> str:
        ends = interval(values, Scale())
        text = f"{values[0]:.2f}" + (" [{:.2f}, {:.2f}]".format(*ends) if ends else "")
        return text.replace("-", "−")

    lines = [["", *ours], ["---", *["--:"] * len(ours)]]
    lines += [[name, *map(cell, found.values())] for name, found in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def compare(
    title: str, questions: list[ListedQuestion], methods: list[str], ask: Callable[..., Any]
) -> str:
    comparison, prompts = COMPARISONS[title], [question.prompt for question in questions]
    counted = [True] * len(questions)
    if title == "sums_and_riddles":  # only those that greedy gets wrong
        greedy = zip(questions, ask("greedy", prompts, SHORT), strict=True)
        counted = [not question.named(answers[0]["text"]) for question, answers in greedy]
    figures = {}
    for name in methods or comparison.methods:
        tally, answered = Tally(), ask(name, prompts, comparison.length)
        for question, answers, counts in zip(questions, answered, counted, strict=True):
            if counts:
                found = comparison.figures(question, answers, name)
                tally.add_parts({key: (float(value), 1) for key, value in found.items()})
        figures[name] = tally.resampled()
    return f"{title}, {sum(counted)} questions\n\n{table(figures) if any(counted) else ''}\n"


def _open_prompts(path: Path) -> list[ListedQuestion]:
    records = map(json.loads, path.expanduser().read_text("utf-8").splitlines())
    return [ListedQuestion(record["messages"][-1]["content"], []) for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path, nargs="?", help='open ones, with "messages"')
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--tuning", action="store_true", help="use the questions for tuning")
    parser.add_argument("--table", choices=COMPARISONS, action="append")
    parser.add_argument("--only", choices=METHODS, action="append")
    parser.add_argument("--limit", type=int, help="only the first so many questions of each table")
    parser.add_argument("--out", type=Path, default=Path("runs/long-answers"))
    arguments = parser.parse_args()
    titles = arguments.table or [x for x in COMPARISONS if x != "open" or arguments.prompts]
    if "open" in titles and not arguments.prompts:
        parser.error("the table of open prompts needs a file of them")
    keep_compiled_programs()
    load = cache(partial(jaxdial.load, arguments.model, precision=arguments.precision))
    folder = arguments.out / f"{Path(arguments.model).name}-{arguments.precision}"
    for title in titles:
        questions = _open_prompts(arguments.prompts) if title == "open" else read_questions(title)
        half = questions[0 if arguments.tuning else 1 :: 2][: arguments.limit]
        print(compare(title, half, arguments.only, partial(answers_of, load, folder=folder)))


if __name__ == "__main__":
    main()
