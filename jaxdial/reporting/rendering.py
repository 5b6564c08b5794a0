"""How every result renders: as text, JSON, CSV, Markdown, LaTeX or a page, and in a notebook."""

import json
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, get_args

from jaxdial.reporting.tables import TextTable, csv_text, latex, markdown, note_in, plain
from jaxdial.support.errors import JaxdialError

OutputFormat = Literal["text", "csv", "markdown", "latex", "html"]
FORMATS = (*get_args(OutputFormat), "json")
WIDTH = 100


class Verbatim(str):
    """Text that keeps its lines and is never folded, such as a signature or a reply."""


class Bullet(str):
    """One entry of a list."""


Block = str | TextTable  # a plain text is a paragraph


class Result(ABC):
    """What a command's function returns. It prints as the command's output.

    A subclass gives `to_dict` and `blocks`. It may have a `csv` and a `page` of its own.
    """

    #: What `print` shows: the `format` or `json` that the function was called with.
    format: str = "text"
    title: str = "jaxdial"

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""

    @abstractmethod
    def blocks(self) -> Iterable[Block]:
        """The paragraphs and tables, in order."""

    def csv(self) -> str:
        """The first table as CSV."""
        table = next(block for block in self.blocks() if isinstance(block, TextTable))
        return csv_text(table.headers, table.rows)

    def page(self) -> str:
        """An HTML page that needs no other file."""
        return _html("reporting/result.html", self)

    def render(self, format: str = "text", width: int | None = WIDTH) -> str:
        """The result as the command prints it.

        Args:
            format: `text`, `json`, `csv`, `markdown`, `latex` or `html`.
            width: The characters in a line of `text`. With None, nothing is folded.
        """
        format = chosen_format(format)
        if format == "json":
            return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"
        if format == "csv":
            return self.csv()
        if format == "html":
            return self.page()
        return written(self.blocks(), format, width)

    def __str__(self) -> str:
        return self.render(self.format)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return _html("reporting/blocks.html", self)


class MappingResult(Result, Mapping[str, Any]):
    """A result that is also the mapping that `--json` prints."""

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())


def chosen_format(format: str, as_json: bool = False) -> str:
    """One of `FORMATS`, from `--format` and `--json`."""
    if format.lower() not in FORMATS:
        raise JaxdialError(
            f"--format must be one of {', '.join(get_args(OutputFormat))}: {format!r}"
        )
    if as_json and format.lower() not in ("text", "json"):
        raise JaxdialError(f"--json and --format {format} ask for different things. Pass one.")
    return "json" if as_json else format.lower()


def written(blocks: Iterable[Block], format: str, width: int | None = WIDTH) -> str:
    """Paragraphs and tables as `text`, `markdown` or `latex`."""
    text, previous = "", None
    for block in blocks:
        if isinstance(block, Bullet) and isinstance(previous, str) and format == "text":
            text = text.removesuffix("\n")  # a list stands close together, below its title
        text += _as_text(block, width) if format == "text" else _marked_up(block, format)
        previous = block
    return text.rstrip() + "\n"


def _as_text(block: Block, width: int | None) -> str:
    if isinstance(block, TextTable):
        return plain(block, width) + "\n"
    bullet = "- " if isinstance(block, Bullet) else ""
    if width is None or isinstance(block, Verbatim):
        return f"{bullet}{block}\n\n"
    folded = textwrap.fill(
        block,
        width,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"{folded}\n\n"


def _marked_up(block: Block, format: str) -> str:
    if isinstance(block, TextTable):
        return (latex if format == "latex" else markdown)(block) + "\n"
    bullet = "- " if isinstance(block, Bullet) and format == "markdown" else ""
    return bullet + note_in(format, block)


def _html(template: str, result: Result) -> str:
    from jaxdial.reporting.html import render  # Jinja is slow to import

    kinds = {"TextTable": TextTable, "Verbatim": Verbatim, "Bullet": Bullet}
    return render(template, result=result, is_a=isinstance, **kinds)
