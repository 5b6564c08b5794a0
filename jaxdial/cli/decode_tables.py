"""What `jaxdial decode` prints for people."""

from typing import TYPE_CHECKING, Any

from jaxdial.cli.terminal import print_table, printable
from jaxdial.reporting.tables import number

if TYPE_CHECKING:
    from jaxdial.decoding import Reply


def print_candidates(strategy: str, reply: "Reply") -> None:
    if not reply.candidates:
        print(f"{strategy}: no reply meets these settings.\n")
        return
    print(f"{strategy}: {printable(reply.text)}\n")
    rows = [
        (str(rank), number(c.score), number(c.log_prob), c.text + " [cut off]" * c.truncated)
        for rank, c in enumerate(reply.candidates, start=1)
    ]
    print_table(["#", "score", "log-prob", "candidate"], rows, text_columns=[3])


def print_report(report: dict[str, Any]) -> None:
    print(
        f"{report['examples']:,} replies, perplexity {report['perplexity']:.2f}, "
        f"{report['unknown_rate']:.2%} unknown words\n"
    )
    columns = [_figures(figures) for figures in report["strategies"].values()]
    rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
    print_table(["", *report["strategies"]], rows, text_columns=[0])
    print(report["signature"])


def _figures(figures: dict[str, Any]) -> dict[str, str]:
    distinct = {
        f"distinct-{n} {when} selection": number(value, 3)
        for when, key in (("before", "distinct_pre"), ("after", "distinct_post"))
        for n, value in enumerate(figures[key], start=1)
    }
    return {
        "log-probability": f"{number(figures['log_prob_mean'])} ± {number(figures['log_prob_sd'])}",
        **distinct,
        "unigram F1": number(figures["f1"], 3),
        "tokens per reply": number(figures["mean_length"], 1),
        "turns with no reply": f"{figures['unanswered']:,}",
        "replies per second": number(figures["replies_per_second"], 1),
    }
