import gzip
import zipfile

import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.text import Vocabulary
from jaxdial.dialogues.glove import load_glove

VOCABULARY = Vocabulary.from_texts(["at at at . . 7 cat"])
VECTORS = (
    "7 1 2\n. . . 9 9\nat name@example.com 9 9\nat 3 -4e-1\n<unk> 9 9\n. .5 6\nat 9 9\ndog 9 9\n"
)


def as_dict(found, vocabulary=VOCABULARY):
    return {vocabulary.tokens[i]: v.tolist() for i, v in zip(*found, strict=True)}


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz", "v.zip"])
@pytest.mark.parametrize("opening", ["", "\ufeff8 2\n\n"])
def test_only_the_vocabularys_rows_are_kept(tmp_path, name, opening):
    path, content = tmp_path / name, (opening + VECTORS).replace("\n", " \r\n").encode()
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("v.txt", content)
    else:
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    found = as_dict(load_glove(str(path), VOCABULARY))
    assert found == {"7": [1, 2], "at": [3, pytest.approx(-0.4)], ".": [0.5, 6]}


@pytest.mark.parametrize(
    "line", ["cat 1", "dog 1", "cat 1 2 3", "cat 1 nan", "cat 1 1e99", "cat 1,5 2"]
)
def test_a_malformed_vector_names_its_line(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"at 1 2\n{line}\n")
    with pytest.raises(JaxdialError, match="line 2: expected a word and 2 numbers"):
        load_glove(str(tmp_path / "v.txt"), VOCABULARY)


@pytest.mark.parametrize(
    ("name", "width", "first"),
    [
        ("glove.840B.300d.first100.zip", 300, 0.27204),
        ("glove.6B.100d.first100.txt.gz", 100, -0.038194),
    ],
)
def test_real_files(reference_data, name, width, first):
    vocabulary = Vocabulary.from_texts(["the zyzzyva"])
    found = as_dict(load_glove(str(reference_data / "formats" / name), vocabulary), vocabulary)
    assert list(found) == ["the"]
    assert (len(found["the"]), found["the"][0]) == (width, pytest.approx(first))
