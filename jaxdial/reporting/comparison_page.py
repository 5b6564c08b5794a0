"""A comparison as one HTML page that needs no other file, with the replies side by side."""

from itertools import islice

from jaxdial.replies.reply_sets import ReplySet, excerpt
from jaxdial.reporting import comparison_tables
from jaxdial.reporting.html import render
from jaxdial.reporting.markdown import markdown_html
from jaxdial.reporting.tables import TextTable

# With long answers that makes a page of about 10 MB, which a phone still opens.
MOST_REPLIES = 5000


def comparison_page(report: comparison_tables.Report, replies: ReplySet) -> str:
    """The figures in `report`, and then the first items of `replies`, which it was made from."""
    shown = max(MOST_REPLIES // len(replies.systems), 1)
    return render(
        "reporting/comparison.html",
        report=report,
        tables=comparison_tables,
        items=list(islice(replies.items.values(), shown)),
        replies=replies.replies,
        unbroken=_unbroken,
        markdown=markdown_html,
        excerpt=excerpt,
    )


def _unbroken(table: TextTable) -> TextTable:
    """On a phone an interval moves below its value, and should do so whole."""
    rows = [[cell.replace(", ", ",\N{NO-BREAK SPACE}") for cell in row] for row in table.rows]
    return table._replace(rows=rows)
