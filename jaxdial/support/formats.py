"""The version numbers of stored formats, and the steps from each version to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike

VERSION_KEY = "format_version"

Content = TypeVar("Content")
Record = dict[str, Any]


@dataclass(frozen=True)
class Format(Generic[Content]):
    """A kind of stored file. Adding a step to `upgrades` raises its version by one.

    Attributes:
        upgrades: `upgrades[n]` takes the content of version n - 1 and returns that of version n.
            The first is number 2. A released step is never changed or removed.
    """

    upgrades: dict[int, Callable[[Content], Content]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return max(self.upgrades, default=1)

    def require_readable(self, found: Any, place: PathLike) -> None:
        """Refuse `found` unless it is this version or an earlier one. `place` names the file."""
        if isinstance(found, bool) or not isinstance(found, int | float) or found % 1 or found < 1:
            raise JaxdialError(
                f"{place}: its format version must be a number, not {found!r:.40}. "
                "Versions are whole numbers from 1 up. Restore the file."
            )
        if found > self.version:
            raise JaxdialError(
                f"{place}: has format version {found}, so a newer jaxdial wrote it. This one "
                f"reads up to version {self.version}. Upgrade jaxdial."
            )

    def upgrade(self, content: Content, found: Any, place: PathLike) -> Content:
        """Bring what was read from a file up to today's version.

        Args:
            content: What the file holds, in the form that the steps take.
            found: The version that the file states.
            place: The file, and perhaps its line, for messages.

        Returns:
            The content after each step that it has not had, in order.

        Raises:
            JaxdialError: If `found` is no version, or is from a newer release.
        """
        self.require_readable(found, place)
        for version in range(int(found) + 1, self.version + 1):
            content = self.upgrades[version](content)
        return content


class RecordFormat(Format[Record]):
    """A format of JSON objects or TOML tables that state their own `format_version`."""

    def read(self, record: Record, place: PathLike) -> Record:
        """`record` in today's version. One that states no version has the first."""
        upgraded = self.upgrade(record, record.get(VERSION_KEY, 1), place)
        return upgraded | {VERSION_KEY: self.version}


# Each format is defined beside its reader. Studies and evaluations both write this one.
TRANSCRIPTS = RecordFormat(upgrades={})
