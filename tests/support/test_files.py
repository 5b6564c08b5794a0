import gzip
import os
import stat
import zipfile

import pytest

from jaxdial import JaxdialError
from jaxdial.support.files import atomic_write, read_lines


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")

    def fail():
        with atomic_write(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("result", "old")]


def test_only_real_line_endings_split_lines(tmp_path):
    path = tmp_path / "text"
    path.write_bytes("\ufeffa\r\nb\u2028c\x0cd\re".encode())
    assert list(read_lines(path)) == [(1, "a"), (2, "b\u2028c\x0cd"), (3, "e")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin.txt", b"fine\n" * 5000 + b"caf\xe9\n", "line 5001: is not UTF-8"),
        ("wide.txt", "hi".encode("utf-16-le"), "line 1: is not UTF-8"),
        ("cut.gz", gzip.compress(b"hello\n" * 99)[:-9], "cannot be read"),
        ("plain.gz", b"hello", "cannot be read"),
        ("plain.zip", b"hello", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(JaxdialError, match=f"{name}.*{message}"):
        list(read_lines(tmp_path / name))


def test_an_encrypted_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "secret.zip", "w") as archive:
        archive.writestr("a.txt", "a")
        archive.filelist[0].flag_bits |= 1
    with pytest.raises(JaxdialError, match="encrypted"):
        list(read_lines(tmp_path / "secret.zip"))


def test_an_archive_of_several_files_is_not_guessed_at(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("50d.txt", "a")
        archive.writestr("100d.txt", "a")
    with pytest.raises(JaxdialError, match=r"50d\.txt, 100d\.txt"):
        list(read_lines(tmp_path / "glove.zip"))


@pytest.mark.parametrize(
    ("before", "private", "after"),
    [
        (None, False, 0o644),
        (None, True, 0o600),
        (0o600, False, 0o600),
        (0o664, False, 0o664),
        (0o640, True, 0o640),
        (0o644, True, 0o600),
    ],
)
def test_a_file_is_never_more_open_than_it_should_be(tmp_path, before, private, after):
    path = tmp_path / "export.csv"
    if before:
        path.touch()
        path.chmod(before)
    umask = os.umask(0o022)
    try:
        with atomic_write(path, private) as file:
            assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == after
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == after
