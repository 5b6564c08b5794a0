"""What `jaxdial.compare` returns."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxdial.metrics.measuring import Measurements
from jaxdial.metrics.warnings import warnings_of
from jaxdial.replies.reply_sets import ReplySet
from jaxdial.replies.writing import reply_records
from jaxdial.reporting import comparison_tables as tables
from jaxdial.reporting.rendering import Block, MappingResult, Verbatim
from jaxdial.support.signatures import shareable

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SYSTEMS_FOR_ALL_PAIRS = 3


class Comparison(MappingResult):
    """Systems' figures and their differences. It prints as the command's output.

    It is also the mapping that `--json` prints, so `result["systems"][NAME]["bleu"]` is a number.
    Only `compare` makes one.

    Attributes:
        output: The replies file that was written, if there is one.
    """

    def __init__(
        self,
        replies: ReplySet,
        failures: Mapping[str, Mapping[str, str]],
        output: Path | None,
        measured: Measurements,
        baseline: str | None,
        form: str,
        show_prompts: bool = False,
    ) -> None:
        self._replies, self._measured, self.output = replies, measured, output
        self._baseline, self.format = baseline, form
        systems = {
            name: measured.of_system(name) | {"failures": failures.get(name, {})}
            for name in replies.systems
        }
        if not show_prompts:
            for own in systems.values():
                own["signatures"] = [*map(shareable, own["signatures"])]
        self._report: dict[str, Any] = {
            "items": len(replies.items),
            "systems": systems,
            "differences": None,  # a thousand pairs take a while, and a table shows only some
            "warnings": warnings_of(replies, systems, measured.conversations),
            "output": output and str(output),
            "signature": measured.signature,
        }

    def __getitem__(self, key: str) -> Any:
        return self._differences if key == "differences" else self._report[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._report)

    def __len__(self) -> int:
        return len(self._report)

    @property
    def systems(self) -> "DataFrame":
        """A row for each system: its `name`, and each FIGURE with FIGURE_low and FIGURE_high."""
        return _frame([{"name": name} | tables.flat(x) for name, x in self["systems"].items()])

    @property
    def differences(self) -> "DataFrame":
        """A row for each pair `a` and `b`, with b's figures less a's on the `items` of both."""
        return _frame([{"a": x["a"], "b": x["b"]} | tables.flat(x) for x in self["differences"]])

    @property
    def replies(self) -> "DataFrame":
        """A row for each system and item, as in a replies file."""
        return _frame(list(reply_records(self._replies))).drop(columns="format_version")

    def to_dict(self) -> dict[str, Any]:
        return dict(self)

    def blocks(self) -> list[Block]:
        kept = [Verbatim(f"The replies are in {self.output}.")] if self.output else []
        return [*tables.blocks(self._shown), *kept]

    def csv(self) -> str:
        return tables.as_csv(self)

    def page(self) -> str:
        from jaxdial.reporting.comparison_page import comparison_page

        return comparison_page(self._shown, self._replies)

    @cached_property
    def _differences(self) -> list[dict[str, Any]]:
        if self._baseline is None:
            return self._measured.differences(combinations(self._replies.systems, 2), self._pairs)
        return self._differences_from(self._baseline)

    @cached_property
    def _shown(self) -> dict[str, Any]:
        """The report for tables. With many systems, it compares them with the first alone."""
        names = self._replies.systems
        if self._baseline is not None or len(names) <= _MOST_SYSTEMS_FOR_ALL_PAIRS:
            return dict(self)
        return self._report | {"differences": self._differences_from(names[0])}

    def _differences_from(self, baseline: str) -> list[dict[str, Any]]:
        others = (name for name in self._replies.systems if name != baseline)
        return self._measured.differences(((baseline, name) for name in others), self._pairs)

    @property
    def _pairs(self) -> int:
        """How many the report has, whether or not a table shows them all."""
        systems = len(self._replies.systems)
        return math.comb(systems, 2) if self._baseline is None else systems - 1


def _frame(rows: list[dict[str, Any]]) -> "DataFrame":
    from pandas import DataFrame  # it takes most of a second

    return DataFrame(rows)
