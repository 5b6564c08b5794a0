"""What `jaxdial decode` and `jaxdial select` print and draw."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxdial.cli.terminal import print_json, print_table, printable, printable_lines
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.reporting.decoding_tables import Figure, comparable_figures
from jaxdial.reporting.tables import number
from jaxdial.support.files import require_free


def print_reply(strategy: str, reply: Reply) -> None:
    """The selected text, then a table of all candidates."""
    if not reply.candidates:
        print(f"{strategy}: no reply meets these settings.\n")
        return
    print(f"{strategy}: {printable_lines(reply.text)}\n")
    print_candidates(reply.candidates)


def print_candidates(candidates: Sequence[Candidate]) -> None:
    """A table in which replies keep their lines. Where one has several, the rows stand apart."""
    apart = any("\n" in one.text for one in candidates)
    rows = []
    for rank, one in enumerate(candidates, start=1):
        text = f"{one.text} [cut off]" if one.truncated else one.text
        first, *further = text.expandtabs(4).split("\n")
        rows.append((str(rank), number(one.score), number(one.log_prob), first))
        rows += [("", "", "", line) for line in further]
        if apart and rank < len(candidates):
            rows.append(("", "", "", ""))
    print_table(["#", "score", "log-prob", "candidate"], rows, text_columns=[3])


def check_outputs(
    output: Path | None, plots: Path | None, overwrite: bool, source: Path | None
) -> None:
    """Refuse an `--output` or `--plots` that would replace `source`, or a result unasked."""
    if output:
        require_free(output, "--output", overwrite, source)
    if plots:
        from jaxdial.reporting.decoding_plots import NAME
        from jaxdial.reporting.figures import plot_files

        for path in plot_files(plots, [NAME]):
            require_free(path, "--plots", overwrite, source, in_new_folder=True)


def show_report(report: dict[str, Any], as_json: bool, plots: Path | None) -> None:
    """Print an evaluation's report as tables or JSON, and draw it into the folder `plots`."""
    recorded = {"recorded": report["references"]} if "references" in report else {}
    columns = report["strategies"] | recorded
    if as_json:
        print_json(report)
    else:
        _print_report(report, columns)
    if plots:
        from jaxdial.reporting.decoding_plots import NAME, likelihood_and_diversity
        from jaxdial.reporting.figures import save_figures

        save_figures(plots, {NAME: likelihood_and_diversity(columns)})


def _print_report(report: dict[str, Any], columns: dict[str, Any]) -> None:
    fit = ""
    if report.get("perplexity") is not None:
        unknown = number(report["unknown_rate"] and 100 * report["unknown_rate"])
        fit = f", perplexity {Figure('perplexity', 2).text(report)}, {unknown}% unknown words"
        if report["perplexity_per_word"] != report["perplexity"]:
            fit += f", perplexity per word {Figure('perplexity_per_word', 2).text(report)}"
    print(f"{report['examples']:,} replies{fit}")
    print("Brackets hold 95% intervals over conversations.\n")
    figures = comparable_figures(report["strategies"].values())
    counts = [
        ["turns with no reply", *(f"{found['unanswered']:,}" for found in columns.values())],
        [
            "replies per second",
            *(number(found["replies_per_second"], 1) for found in columns.values()),
        ],
    ]
    print_table(["", *columns], _rows(columns, figures) + counts, text_columns=[0])
    # Every pair of three is three columns. With more, the JSON has the rest.
    pairs = report["differences"]
    if len(pairs) > 3:
        pairs = [pair for pair in pairs if pair["a"] == pairs[0]["a"]]
    if pairs:
        differences = {f"{pair['b']} − {pair['a']}": pair for pair in pairs}
        print_table(
            ["paired differences", *differences], _rows(differences, figures), text_columns=[0]
        )
    print(printable(report["signature"]))


def _rows(columns: dict[str, Any], figures: dict[str, Figure]) -> list[list[str]]:
    return [
        [label, *map(figure.text, columns.values())]
        for label, figure in figures.items()
        if any(figure.of(found) is not None for found in columns.values())
    ]
