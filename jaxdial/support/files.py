"""Reading users' text files, and writing files so that a crash leaves the old one whole."""

import gzip
import io
import json
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast, overload

from jaxdial.support.errors import CutOffError, JaxdialError

PathLike = str | os.PathLike[str]

# A whole JSON corpus may stand on one line; Persona-Chat with candidates is 0.2 G characters.
MAX_LINE_CHARACTERS = 2**30
# In a row. A spreadsheet may save all of its 2**20 rows.
MAX_EMPTY_LINES = 2_000_000
# A compressed file may unpack to this many bytes, or to so many times its size if that is more.
# Real text shrinks 3 to 20 times, and GloVe 840B less than 3 times.
ANY_FILE_MAY_UNPACK_TO = 256 * 2**20
MAX_COMPRESSION_RATIO = 50

OWNER_ONLY = 0o600

PARQUET_SUFFIXES = (".parquet", ".pq")
NAME_THE_ENCODING = (
    "Name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8."
)


@overload
def user_path(path: PathLike) -> Path: ...
@overload
def user_path(path: None) -> None: ...
def user_path(path: PathLike | None) -> Path | None:
    """A path as a user gave it, with `~` expanded. An unknown `~name` stays a file's name."""
    return None if path is None else Path(os.path.expanduser(path))  # noqa: PTH111


def read_lines(
    path: PathLike,
    encoding: str | None = None,
    cure: str = "Save the file as UTF-8.",
    longest: int = MAX_LINE_CHARACTERS,
) -> Iterator[tuple[int, str]]:
    """Stream the lines of a text file.

    Args:
        path: A plain file, a `.gz`, or a `.zip` that holds one file.
        encoding: Its encoding. The default is UTF-8.
        cure: What the error tells the user to do if the file is in another encoding.
        longest: A line must have fewer characters than this.

    Yields:
        Each line's number, from 1, and its text without the line ending.
    """
    not_text = f"is not {encoding or 'UTF-8'} text. {cure}"
    try:
        with ExitStack() as stack:
            # Undecodable bytes are let through, so that the error can name their line.
            text = io.TextIOWrapper(
                _open(Path(path), stack), encoding or "utf-8", "surrogateescape"
            )
            lines = iter(lambda: text.readline(longest), "")
            last_filled = 0
            for number, line in enumerate(lines, start=1):
                if not line.isspace():
                    last_filled = number
                require_few_empty_lines(path, last_filled, number)
                _check_line(line, path, number, not_text, longest)
                # Files that were joined keep their byte order marks.
                yield number, line.removesuffix("\n").removeprefix("\ufeff")
    except LookupError as error:
        raise JaxdialError(f"{encoding} is not a known text encoding. {cure}") from error
    except UnicodeError as error:
        raise JaxdialError(f"{path}: {not_text}") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise JaxdialError(f"{path}: cannot be read ({reason}). Check the file.") from error


def content_suffix(path: PathLike) -> str:
    """The suffix that tells a file's format, in lower case: `.csv` for `Data.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz").removesuffix(".zip")).suffix


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    if path.name.lower().endswith((".tar", ".tgz", ".tar.gz")):
        raise JaxdialError(f"{path}: is a tar archive. Unpack it and pass the file to use.")
    require_modest_archive(path)
    if path.suffix.lower() == ".gz":
        return cast(IO[bytes], stack.enter_context(gzip.open(path)))
    if path.suffix.lower() != ".zip":
        return stack.enter_context(path.open("rb"))
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise JaxdialError(
            f"{path}: holds {len(names)} files ({', '.join(names[:8])}). "
            "Unpack it and pass the one to use."
        )
    try:
        return stack.enter_context(archive.open(names[0]))
    except RuntimeError as error:
        raise JaxdialError(
            f"{path}: is encrypted, or compressed in an unusual way. Unpack it first."
        ) from error


def require_modest_archive(path: Path) -> None:
    """Refuse a `.gz` or `.zip` that unpacks past the limit. Damage is left for its reader."""
    with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
        if path.suffix.lower() == ".gz" and path.is_file():
            # A gzip file does not state its size reliably. Seeking unpacks it, and keeps nothing.
            with gzip.open(path) as file:
                require_modest_unpacking(path, file.seek(_unpacking_limit(path) + 1))
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                require_modest_unpacking(path, sum(part.file_size for part in archive.infolist()))


def require_modest_unpacking(path: Path, unpacked_bytes: int) -> None:
    """Refuse the compressed file `path` if `unpacked_bytes` is past the limit for its size."""
    if unpacked_bytes > _unpacking_limit(path):
        raise JaxdialError(
            f"{path}: unpacks to more than {ANY_FILE_MAY_UNPACK_TO // 2**20} MiB and more than "
            f"{MAX_COMPRESSION_RATIO} times its size, which is the limit. If you trust it, pass "
            "its content as a plain text file."
        )


def _unpacking_limit(path: Path) -> int:
    return max(ANY_FILE_MAY_UNPACK_TO, MAX_COMPRESSION_RATIO * path.stat().st_size)


def require_few_empty_lines(path: PathLike, last_filled: int, number: int) -> None:
    """Refuse a file whose lines after `last_filled`, up to `number`, are more than the limit."""
    if number - last_filled > MAX_EMPTY_LINES:
        raise JaxdialError(
            f"{path}, line {last_filled + 1}: begins more than {MAX_EMPTY_LINES:,} empty lines. "
            "Remove them."
        )


def _check_line(line: str, path: PathLike, number: int, not_text: str, longest: int) -> None:
    if len(line) >= longest:
        raise JaxdialError(
            f"{path}, line {number}: is longer than {longest:,} characters. Split it."
        )
    if not is_text(line):
        # A file that is cut off may end inside a character.
        error = JaxdialError if line.endswith("\n") else CutOffError
        raise error(f"{path}, line {number}: {not_text}")


def is_text(text: str) -> bool:
    """Whether `text` is free of NULs and lone surrogates, which no UTF-8 text file holds."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return "\0" not in text


def parse_json(
    text: str, path: PathLike, first_line: int = 1, object_hook: Callable[[Any], Any] | None = None
) -> Any:
    """`json.loads` of `text`, which begins on `first_line` of `path`. An error names its line."""
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise JaxdialError(
            f"{path}, line {first_line + error.lineno - 1}: is not valid JSON "
            f"({error.msg}, column {error.colno}). Mend or remove the line."
        ) from None
    except (RecursionError, ValueError) as error:
        raise JaxdialError(f"{path}, line {first_line}: cannot be read ({error}).") from None


def json_line(record: Any) -> bytes:
    """`record` as one line of JSON Lines, in UTF-8. NaN is refused."""
    return json.dumps(record, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def require_free(
    path: Path, flag: str, overwrite: bool, source: Path | None = None, in_new_folder: bool = False
) -> None:
    """Refuse, before the work is done, an output that could not or should not be written.

    Args:
        path: The file to be written.
        flag: The flag that named it, for the message.
        overwrite: Whether the user allows a file that is there to be replaced.
        source: The command's input, which is never replaced.
        in_new_folder: Whether the command makes the file's folder if it is missing.
    """
    if not path.parent.is_dir() and (path.parent.exists() or not in_new_folder):
        raise JaxdialError(f"{path}: cannot be written, as {path.parent} is not a folder.")
    if not path.exists():
        return
    if not path.is_file() or (source and source.exists() and path.samefile(source)):
        raise JaxdialError(f"{path}: is the input, or not a file. Pass another {flag}.")
    if not overwrite:
        raise JaxdialError(f"{path}: exists. Pass --overwrite to replace it, or another {flag}.")


def make_folder(path: Path) -> None:
    """Make a folder and its parents, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise JaxdialError(f"{path}: cannot be made ({error.strerror}).") from error


@contextmanager
def atomic_write(path: PathLike, private: bool = False) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is complete and on disk.

    Args:
        path: The file. One that is replaced keeps its mode and its group.
        private: Whether a new file, or one that every user could read, becomes its owner's alone.
    """
    target = Path(path)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        # Whoever opens a file keeps it open, so it must be closed to others from the first moment.
        mode = OWNER_ONLY if private or target.exists() else 0o666
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            _copy_access(target, partial, private)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise JaxdialError(f"{target}: cannot be written ({error.strerror}).") from error
    finally:
        if partial.exists():
            partial.unlink()


def _copy_access(replaced: Path, new: Path, private: bool) -> None:
    # A user may not be in the old file's group, and some file systems have no modes.
    with suppress(FileNotFoundError, PermissionError):
        old = replaced.stat()
        if private and old.st_mode & stat.S_IRWXO:
            return
        if old.st_gid != new.stat().st_gid:
            os.chown(new, -1, old.st_gid)
        new.chmod(stat.S_IMODE(old.st_mode))


def write_bytes(path: PathLike, content: bytes, private: bool = False) -> None:
    """Replace `path` with `content`, as `atomic_write` does, which describes `private`."""
    with atomic_write(path, private) as file:
        file.write(content)


def remove_partial_files(path: Path) -> None:
    """Delete what killed writers of `path` left behind. No other may be writing it now."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink()
