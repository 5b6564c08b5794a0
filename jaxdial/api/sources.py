"""Where a comparison's replies come from: files, and systems that answer now."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxdial.api.gathering import Gathered, gather
from jaxdial.replies.item_files import read_items
from jaxdial.replies.reply_files import rows_in, rows_of
from jaxdial.replies.reply_sets import Item, ReplySet, Row, joined
from jaxdial.replies.writing import require_writable_name, write_replies
from jaxdial.study.config import FORMAT as STUDY_FORMAT
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import PathLike, require_free
from jaxdial.systems.answering import Answerer, StoredAnswerer, load_answerers
from jaxdial.systems.listing import Compared, listed_systems, read_toml

log = logging.getLogger(__name__)

Replies = PathLike | Iterable[PathLike] | Iterable[Mapping[str, Any]] | Any
Systems = PathLike | Sequence[Mapping[str, Any]]


@dataclass
class Sources:
    """All input of a comparison, read and checked. Nothing has been asked for yet.

    Attributes:
        stored: The replies that were passed, of which there may be none.
        items: What is compared on.
        systems: Those that a systems file lists.
        folder: What their paths are relative to.
        files: Every file that is read, and so must not be written.
        encoding: That of the files, if it is not UTF-8.
    """

    stored: ReplySet
    items: list[Item]
    systems: list[Compared]
    folder: Path
    files: list[Path]
    encoding: str | None

    @property
    def names(self) -> list[str]:
        """Of all systems, in the order in which they are reported."""
        return [*self.stored.systems, *(system.name for system in self.systems)]

    def require_free(self, path: Path, flag: str, overwrite: bool) -> None:
        """Refuse to write `path` if it is an input, or if it exists and may not be replaced."""
        for source in self.files:
            require_free(path, flag, True, source)
        require_free(path, flag, overwrite)

    def gathered(self, output: Path | None, overwrite: bool, resume: bool) -> Gathered:
        """All replies to the items. The arguments are those of `gather`."""
        if output:
            require_writable_name(output)
            self.require_free(output, "--output", overwrite or bool(self.systems))
        stored = {name: StoredAnswerer(self.stored, name) for name in self.stored.systems}
        if not self.systems:
            replies = {name: own.replies_to(self.items) for name, own in stored.items()}
            found = ReplySet({item.id: item for item in self.items}, replies)
            if output and any(replies.values()):
                write_replies(output, found)
            return Gathered(found, {})
        answerers: dict[str, Answerer] = {**stored}
        answerers |= load_answerers(self.systems, self.folder, self.encoding)
        if not output and any(system.kind == "endpoint" for system in self.systems):
            log.warning("Without --output no reply is kept, and the next run asks for all again.")
        return gather(answerers, self.items, output, overwrite, resume)


def read_sources(
    replies: Sequence[Replies],
    data: PathLike | None,
    systems: Systems | None,
    limit: int | None,
    encoding: str | None,
) -> Sources:
    """Read what `compare` was given under these names."""
    files, rows = _files_and_rows(replies)
    if not (files or rows or (data and systems)):
        raise JaxdialError(
            "Pass one or more replies files, or --data FILE and --systems FILE.toml."
        )
    if limit is not None and limit < 1:
        raise JaxdialError(f"--limit must be at least 1, not {limit}.")
    listing = Path(systems).expanduser() if isinstance(systems, str | os.PathLike) else systems
    tables = [] if listing is None else _read_systems(listing)
    folder = listing.parent if isinstance(listing, Path) else Path()
    stored = joined(rows_in(files, encoding) + rows)
    passed = {name.casefold() for name in stored.systems}
    if twice := [system.name for system in tables if system.name.casefold() in passed]:
        raise JaxdialError(
            f"The replies files and --systems both have {listed(twice)}. Rename one of each."
        )
    if not (stored.systems or tables):
        raise JaxdialError("--systems lists nothing that can reply. Add a model, endpoint or file.")
    items = list(stored.items.values())
    if data:
        files.append(Path(data).expanduser())
        items = read_items(files[-1], encoding)
        if others := len(stored.items) - len(stored.matching(items)):
            log.warning("Items of the replies files that %s lacks are left out: %d.", data, others)
    files += [system.file(folder) for system in tables if system.kind == "file"]
    files += [listing] if isinstance(listing, Path) else []
    return Sources(stored, items[:limit], tables, folder, files, encoding)


def _read_systems(listing: Path | Sequence[Mapping[str, Any]]) -> list[Compared]:
    if isinstance(listing, Path):
        # The file is a study's settings or a part of them, so it has their versions.
        return listed_systems(STUDY_FORMAT.read(read_toml(listing), listing), listing)
    return listed_systems({"systems": list(listing)}, "systems")


def _records_of(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows. It spells an empty cell in several ways, and may hold lists as arrays."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in x.items()} for x in records]


def _files_and_rows(replies: Sequence[Any]) -> tuple[list[Path], list[Row]]:
    files, rows = [], []
    for given in replies:
        if hasattr(given, "notna"):
            given = _records_of(given)
        is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
        parts: list[Any] = [given] if is_one else list(given)
        if parts and all(isinstance(part, str | os.PathLike) for part in parts):
            files += [Path(part).expanduser() for part in parts]
        elif parts:
            found, _ = rows_of(((f"replies[{n}]", x) for n, x in enumerate(parts)), "replies")
            if not found[0].system:
                raise JaxdialError('replies: the rows have no "system". Add one to each.')
            rows += found
    return files, rows
