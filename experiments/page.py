"""The saved runs as docs/results.md. Every figure and verdict on it is computed."""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from experiments import runs
from jaxdial.reporting.decoding_plots import likelihood_and_diversity
from jaxdial.reporting.decoding_tables import FIGURES
from jaxdial.reporting.figures import rendered
from jaxdial.reporting.tables import TextTable, markdown, number
from jaxdial.support.files import write_bytes

# Kulikov et al. (2019), Table 2, from live chats.
PAPER = {
    "greedy": ("-9.66", "", ".47 / .61 / .62"),
    "beam": ("-7.26", ".06 / .12 / .18", ".56 / .69 / .63"),
    "iter-beam": ("-5.95", ".18 / .41 / .58", ".59 / .68 / .60"),
    "people": ("-42.95", "", ".66 / .85 / .82"),
}
COLUMNS = {
    "log-prob": "log-probability",
    "per token": "log-probability per token",
    "distinct-2 before": "distinct-2 before selection",
    "distinct-2 after": "distinct-2 after selection",
    "repeated bigrams": "repeated bigrams",
    "F1": "unigram F1",
    "best F1": "best candidate's F1",
    "tokens": "tokens per reply",
    "candidates": "candidates per reply",
}


def systems_of(report: dict, people: bool = False, of: str = "") -> dict[str, dict]:
    chosen = {name: found for name, found in report["strategies"].items() if name.startswith(of)}
    return chosen | ({"people": report["references"]} if people else {})


def table(systems: dict[str, dict], *columns: str) -> str:
    def cell(found: dict, column: str) -> str:
        if column == "ms per reply":
            return number(found["replies_per_second"] and 1000 / found["replies_per_second"], 0)
        return figure(found, column) if column != "candidates" else number(found[column], 1)

    rows = [(name, *(cell(found, c) for c in columns)) for name, found in systems.items()]
    return markdown(TextTable(["", *columns], rows)).replace("\\[", "[").replace("\\]", "]")


def figure(found: dict, column: str) -> str:
    return FIGURES[COLUMNS[column]].text(found)


def value(found: dict, column: str) -> float:
    return FIGURES[COLUMNS[column]].of(found)


def difference(report: dict, a: str, b: str, column: str) -> str:
    """b less a, with its paired interval."""
    (pair,) = [pair for pair in report["differences"] if (pair["a"], pair["b"]) == (a, b)]
    return figure(pair, column)


def best(systems: dict[str, dict], column: str) -> str:
    return max(systems, key=lambda name: value(systems[name], column))


def beside_the_paper(systems: dict[str, dict]) -> str:
    def orders(figures: list[float]) -> str:
        return " / ".join(number(one).removeprefix("0") for one in figures)

    rows = []
    for name, (log_prob, before, after) in PAPER.items():
        ours = systems[name]
        likelihood = number(ours["log_prob_mean"]), log_prob
        candidates = orders(ours["distinct_pre"]) if before else "", before
        rows.append((name, *likelihood, *candidates, orders(ours["distinct_post"]), after))
    headers = ["", "log-prob", "paper", "distinct-1/2/3 before", "paper", "after", "paper"]
    return markdown(TextTable(headers, rows))


def write_page(path: Path, experiment: runs.Experiment, found: dict) -> None:
    replay = systems_of(found["replay"], people=True)
    rivals = systems_of(found["gold"]) | systems_of(found["rivals"])
    for name, systems in {"replay": replay, "searches": rivals}.items():
        picture = rendered(likelihood_and_diversity(systems), "png")
        write_bytes(path.with_name(f"{path.stem}-{name}.png"), picture)
    template = Template(
        Path(__file__).with_name("results.md.jinja").read_text("utf-8"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    helpers = (table, figure, value, difference, best, beside_the_paper, systems_of, runs.targets)
    page = template.render(
        {helper.__name__: helper for helper in helpers},
        found=found,
        replay=replay,
        rivals=rivals,
        experiment=experiment,
        runs=runs,
        stem=path.stem,
    )
    write_bytes(path, page.encode())
