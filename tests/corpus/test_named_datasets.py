import hashlib
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Dialogue
from jaxdial.corpus import read_dataset
from jaxdial.models.lstm.folder import load_model
from jaxdial.support import downloads
from tests.corpus.test_dialogue_files import messages, transfertransfo
from tests.helpers import TINY, assert_refused, write_dialogues


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that stands in for both downloads. Yields the paths that were requested."""
    served, requests = tmp_path / "served", []
    served.mkdir()
    with tarfile.open(served / "convai2.tgz", "w:gz") as archive:
        for split, episodes in [("train", 60), ("valid", 3)]:
            file = write_dialogues(tmp_path / f"{split}_self_original_no_cands.txt", episodes)
            archive.add(file, file.name)
    with zipfile.ZipFile(served / "glove.zip", "w") as archive:
        archive.writestr("glove.txt", "cat" + " 0.5" * 32)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for constant, name in [("CONVAI2", "convai2.tgz"), ("GLOVE_840B", "glove.zip")]:
            digest = hashlib.sha256((served / name).read_bytes()).hexdigest()
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setattr(downloads, constant, downloads.Download(url, digest))
        monkeypatch.setenv("JAXDIAL_CACHE", str(tmp_path / "cache"))
        yield requests
        server.shutdown()


def test_convai2_is_downloaded_once(mirror):
    first = read_dataset("convai2")
    assert (len(first.train), len(first.valid)) == (60, 3)
    assert read_dataset("convai2") == first
    assert mirror == ["/convai2.tgz"]


def test_a_wrong_checksum_keeps_nothing(mirror, tmp_path):
    (tmp_path / "served/convai2.tgz").write_bytes(b"something else")
    with pytest.raises(JaxdialError, match="checksum"):
        read_dataset("convai2")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    ("gone", "cure"), [("convai2.tgz", "--train FILE"), ("glove.zip", "--glove FILE")]
)
def test_a_bare_run_needs_both_downloads_and_says_what_to_do_without(
    mirror, tmp_path, cli, gone, cure
):
    (tmp_path / "served" / gone).unlink()
    assert_refused(cli("train", "--out", tmp_path / "model"), "cannot be downloaded", cure)
    assert not (tmp_path / "model").exists()


def test_training_starts_from_the_downloaded_vectors(mirror, tmp_path, cli):
    done = cli("train", *TINY, "--glove", "840B", "--max-steps", 1, "--out", tmp_path / "model")
    assert "GloVe covers 1 of" in done.err
    model = load_model(tmp_path / "model")
    vector = model.network.embedding[...][model.vocabulary.ids["cat"]]
    assert vector.tolist() == pytest.approx([0.5] * 32, abs=0.01)


@pytest.mark.parametrize("shape", [messages, transfertransfo])
def test_a_parquet_data_set(tmp_path, shape):
    train, valid = Dialogue(("p",), ("a", "b", "c", "d")), Dialogue(("q",), ("e", "f"))
    pd.DataFrame([shape(train)] * 2).to_parquet(tmp_path / "train.parquet")
    pd.DataFrame([shape(valid)]).to_parquet(tmp_path / "validation.parquet")
    assert read_dataset(str(tmp_path)) == ([train] * 2, [valid])
    assert read_dataset(str(tmp_path / "train.parquet")) == ([train] * 2, [])


def test_a_data_set_of_another_shape_is_refused(tmp_path):
    pd.DataFrame({"text": ["hi"]}).to_parquet(tmp_path / "train.parquet")
    with pytest.raises(JaxdialError, match="train row 1: is not a dialogue"):
        read_dataset(str(tmp_path))


def test_offline_the_message_says_how_to_pass_files():
    with pytest.raises(JaxdialError, match="--train FILE --valid FILE"):
        read_dataset("nobody/nothing")
