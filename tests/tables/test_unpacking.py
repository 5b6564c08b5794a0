"""The limit on what a compressed file may unpack to, here lowered to 1 MiB."""

import gzip
import random
import zipfile

import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.ratings import Request, read_ratings
from jaxdial.support import files
from jaxdial.tables.parquet import read_parquet

LIMIT = "unpacks to more than 1 MiB and more than 50 times"


@pytest.fixture(autouse=True)
def _low_limit(monkeypatch):
    monkeypatch.setattr(files, "ANY_FILE_MAY_UNPACK_TO", 2**20)


def pack(path, content):
    if path.suffix == ".gz":
        # In two members, as only the last one's size stands at the end of the file.
        path.write_bytes(gzip.compress(content[:-1]) + gzip.compress(content[-1:]))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("part", content)
    return path


@pytest.mark.parametrize("name", ["r.gz", "r.zip", "r.xlsx"])
def test_a_file_that_swells_is_refused_before_its_first_line(tmp_path, name):
    with pytest.raises(JaxdialError, match=f"{name}: {LIMIT}"):
        read_ratings(pack(tmp_path / name, b"\0\n" * 2**20), Request())


@pytest.mark.parametrize("name", ["r.gz", "r.zip"])
def test_a_larger_file_of_real_text_is_read(tmp_path, name):
    text = random.Random(0).randbytes(2**20).hex()
    assert list(files.read_lines(pack(tmp_path / name, text.encode()))) == [(1, text)]


@pytest.mark.parametrize(
    "column",
    [[0] * 2**18, ["x" * 2**21], ["x" * 2**12] * 2**9, [[{"content": "x" * 2**12}] * 2**9]],
    ids=["rows", "one text", "a repeated text", "a repeated text in one row"],
)
def test_parquet_that_swells(tmp_path, column):
    pd.DataFrame({"a": column}).to_parquet(tmp_path / "r.parquet", compression="zstd")
    with pytest.raises(JaxdialError, match=LIMIT):
        read_parquet(tmp_path / "r.parquet")
