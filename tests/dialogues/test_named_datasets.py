import gzip
import hashlib
import json
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues import read_dataset, read_dataset_split
from jaxdial.models.lstm.folder import load_model
from jaxdial.support import downloads, files
from tests.dialogues.test_dialogue_files import messages, transfertransfo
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
    assert read_dataset_split("convai2") == first.valid
    assert read_dataset("convai2", split="train[:10%]") == (first.train[:6], first.valid)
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


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    """A data set with two configurations, whose replies are their split's letter and row."""
    folder, card = tmp_path_factory.mktemp("configured"), "---\nconfigs:\n"
    for config in ("en", "de"):
        card += f"- config_name: {config}\n  data_files:\n"
        for split, size in [("train", 10), ("validation", 2)]:
            rows = [{"prompt": config, "completion": f"{split[0]}{n}"} for n in range(size)]
            pd.DataFrame(rows).to_parquet(folder / f"{config}-{split}.parquet")
            card += f"  - split: {split}\n    path: {config}-{split}.parquet\n"
    (folder / "README.md").write_text(card + "---\n")
    return str(folder)


def replies(dialogues):
    return " ".join(dialogue.turns[1] for dialogue in dialogues)


@pytest.mark.parametrize(
    "split", ["train[:25%]", "train[-2:]", "train[1:3]+validation[:1]", "validation", "all"]
)
def test_a_split_means_what_it_means_to_datasets(configured, split):
    import datasets

    found = read_dataset_split(configured, "de", split)
    rows = datasets.load_dataset(configured, "de", split=split)
    assert [d.turns for d in found] == [("de", row["completion"]) for row in rows]


def test_validation_rows_are_not_trained_on_in_silence(configured, cli, tmp_path):
    def both(*splits):
        return [*map(replies, read_dataset(configured, "en", *splits))]

    assert both("train[:2]") == ["t0 t1", "v0 v1"]
    assert both("train[:2]", "train[8:]") == ["t0 t1", "t8 t9"]
    assert both("train[:1]+validation") == ["t0 v0 v1", ""]
    flags = ["--dataset", configured, "--dataset-config", "en", "--valid-split", "train[8:]"]
    done = cli("train", *flags, "--glove", tmp_path / "none.txt", "--out", tmp_path / "model")
    assert "--valid-split train[8:] shares rows" in done.err


@pytest.mark.parametrize(
    ("config", "split", "message"),
    [
        (None, None, "'en', 'de'.*--dataset-config"),
        ("fr", None, "'en', 'de'.*--dataset-config"),
        ("en", "test", "--split test: .*'train', 'validation'"),
        ("en", "train[10:]", "holds no rows"),
        ("en", "train[ten]", "Write it as for `datasets`"),
    ],
)
def test_a_wrong_configuration_or_split(configured, config, split, message):
    with pytest.raises(JaxdialError, match=message):
        read_dataset(configured, config, split)


def test_decode_takes_a_data_set(configured, cli, tiny_model, dialogues_file):
    flags = ["--model", tiny_model, "--strategy", "greedy", "--dataset", configured, "--json"]
    done = cli("decode", *flags, "--dataset-config", "en", "--split", "train[:30%]")
    assert json.loads(done.out)["examples"] == 3
    assert_refused(cli("decode", *flags, "--data", dialogues_file), "--dataset")


def test_a_local_file_that_swells_never_reaches_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ANY_FILE_MAY_UNPACK_TO", 2**20)
    (tmp_path / "train.jsonl.gz").write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(JaxdialError, match="unpacks to more than"):
        read_dataset(str(tmp_path))
