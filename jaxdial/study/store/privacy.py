"""The files of a study that hold annotators' ids or words, which are their owner's alone."""

import logging
import stat
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

_PRIVATE = [
    "study.sqlite*",  # with its write-ahead log
    "study.version-*.sqlite",
    "owner-token",
    "backups/*.sqlite",
    "verdicts/*.jsonl",
    *(f"export/*{name}.csv" for name in ("annotators", "scores", "turns", "preferences")),
    *(f"export/{name}.jsonl" for name in ("transcripts", "trials")),
]


def close_to_others(folder: Path) -> None:
    """Take those that every user can read from all but their owner. One for a group stays so."""
    closed = 0
    for path in (path for pattern in _PRIVATE for path in folder.glob(pattern)):
        # The study may be another user's, or lie on a disk that is read-only or has no modes.
        with suppress(OSError):
            if (mode := path.stat().st_mode) & stat.S_IRWXO:
                path.chmod(mode & stat.S_IRWXU)
                closed += not path.stat().st_mode & stat.S_IRWXO
    if closed:
        log.info("%s: files that every user could read are now yours alone: %d.", folder, closed)
