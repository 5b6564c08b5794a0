"""The saved runs as docs/results.md. Every figure on it is computed."""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from experiments import runs
from jaxdial.reporting.decoding_plots import likelihood_and_diversity
from jaxdial.reporting.decoding_tables import FIGURES, TableFigure
from jaxdial.reporting.figures import rendered
from jaxdial.reporting.tables import TextTable, markdown, number
from jaxdial.support.files import write_bytes

# Kulikov et al. (2019), Table 2, from live chats: the log-probability, and distinct-1/2/3 before
# and after selection.
PAPER = {
    "greedy": ("-9.66", "", ".47 / .61 / .62"),
    "beam": ("-7.26", ".06 / .12 / .18", ".56 / .69 / .63"),
    "iter-beam": ("-5.95", ".18 / .41 / .58", ".59 / .68 / .60"),
    "people": ("-42.95", "", ".66 / .85 / .82"),
}
TUNED_SECTION = "## On a fine-tuned model"
# The page's short headers, and the names that the figures have in the reports.
COLUMNS = {
    "log-prob": "log-probability",
    "per token": "log-probability per token",
    "distinct-2 before": "candidates' distinct-2 per conversation",
    "distinct-2 after": "distinct-2 per conversation",
    "repeated bigrams": "repeated bigrams",
    "best F1": "best candidate's F1",
}


def systems_of(report: dict, people: bool = False, prefix: str = "") -> dict[str, dict]:
    """The figures of each system whose name starts with `prefix`, and perhaps the people's."""
    systems = {
        name: found for name, found in report["strategies"].items() if name.startswith(prefix)
    }
    if people:
        systems["people"] = report["references"]
    return systems


def table(systems: dict[str, dict], *columns: str) -> str:
    """A Markdown table with a row for each system."""
    rows = [
        (name, *(_cell(found, column) for column in columns)) for name, found in systems.items()
    ]
    # The intervals' brackets are ours, and need none of the escaping that users' names do.
    return markdown(TextTable(["", *columns], rows)).replace("\\[", "[").replace("\\]", "]")


def _cell(found: dict, column: str) -> str:
    if column == "distinct-2 before" and not 12 <= found["candidates"] <= 15:
        return "n/a"
    return figure(found, column)


def _figure_in(column: str) -> TableFigure:
    # These are the paper's tables, so their F1 is ConvAI2's.
    return TableFigure("convai2_f1", 3) if column == "F1" else FIGURES[COLUMNS[column]]


def figure(found: dict, column: str) -> str:
    """One system's figure as text, with its interval."""
    return _figure_in(column).text(found)


def difference(report: dict, a: str, b: str, column: str) -> str:
    """System b's figure less system a's, with the paired interval."""
    (pair,) = [pair for pair in report["differences"] if (pair["a"], pair["b"]) == (a, b)]
    return figure(pair, column)


def beside_the_paper(systems: dict[str, dict]) -> str:
    """A Markdown table that has each of our figures next to the paper's."""

    def distinct(figures: list[float]) -> str:
        return " / ".join(number(one).removeprefix("0") for one in figures)

    rows = []
    for name, (log_prob, before, after) in PAPER.items():
        ours = systems[name]
        our_log_prob = number(ours["log_prob_mean"])
        our_before = distinct(ours["distinct_pre"]) if before else ""
        our_after = distinct(ours["distinct_post"])
        rows.append((name, our_log_prob, log_prob, our_before, before, our_after, after))
    headers = ["", "log-prob", "paper", "distinct-1/2/3 before", "paper", "after", "paper"]
    return markdown(TextTable(headers, rows))


def write_page(path: Path, experiment: runs.Experiment, found: dict) -> None:
    """Write the page to `path`, and plots beside the runs. `found` is `experiment.run()`."""
    replay = systems_of(found["replay"], people=True)
    rivals = systems_of(found["gold"]) | systems_of(found["rivals"])
    for name, systems in {"replay": replay, "searches": rivals}.items():
        write_plot(experiment.folder / f"{name}.png", systems)
    values = {"found": found, "replay": replay, "rivals": rivals, "experiment": experiment}
    write_bytes(path, (filled("results.md.jinja", **values) + parts(path)[1]).encode())


def parts(path: Path) -> tuple[str, str]:
    """The page before its section on the fine-tuned model, and that section. Each has a command."""
    text = path.read_text("utf-8") if path.exists() else ""
    before, heading, section = text.partition(TUNED_SECTION)
    return before, heading + section


def write_plot(path: Path, systems: dict[str, dict]) -> None:
    """Plot the systems' likelihood against their diversity."""
    write_bytes(path, rendered(likelihood_and_diversity(systems), "png"))


def filled(template: str, **values: object) -> str:
    """The file `template` in this folder, which may use `values`."""
    source = Path(__file__).with_name(template).read_text("utf-8")
    helpers = (table, difference, beside_the_paper, systems_of)
    text = Template(source, undefined=StrictUndefined).render(
        {helper.__name__: helper for helper in helpers}, **values
    )
    return text.rstrip() + ("\n" if text.startswith(TUNED_SECTION) else "\n\n")
