"""`decode --output --resume`."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from jaxdial.decoding.decoder import Decoder
from jaxdial.simulation import corpus
from jaxdial.systems import model
from tests.helpers import assert_refused, write_dialogues

RECORDED = ["--limit", 24]
MODES = {
    "recorded": [*RECORDED, "--select", "mmi"],
    "replay": [*RECORDED, "--replay"],
    "self-chat": ["--self-chat", "--conversations", 6, "--exchanges", 2],
}


class Searches:
    """Counts the contexts that are searched, and is interrupted once there are `most`."""

    def __init__(self):
        self.contexts, self.most = 0, None


@pytest.fixture(autouse=True)
def searches(monkeypatch):
    seen, search = Searches(), Decoder.search

    def counted(decoder, contexts, *more):
        if seen.most is not None and seen.contexts >= seen.most:
            seen.most = None
            raise KeyboardInterrupt
        seen.contexts += len(contexts)
        return search(decoder, contexts, *more)

    monkeypatch.setattr(Decoder, "search", counted)
    monkeypatch.setattr(corpus, "_CHUNK", 14)
    monkeypatch.setattr(model, "_BATCHES_AT_ONCE", 2)
    return seen


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "saved.jsonl"


@pytest.fixture
def decode(cli, tiny_model, dialogues_file, output):
    # No context comes twice, or one of the two could be recalled for the other.
    data = output.parent.with_name("distinct.txt")
    lines = enumerate(dialogues_file.read_text().splitlines())
    data.write_text(
        "".join(line.replace("persona: ", f"persona: {n} ") + "\n" for n, line in lines)
    )

    def run(*flags, data=data, model=tiny_model):
        usual = ["--strategy", "beam", "--batch-size", 1, "--json", "--output", output]
        return cli("decode", "--model", model, "--data", data, *usual, *flags)

    return run


@pytest.fixture
def journal(decode, searches, output):
    searches.most = 4
    assert decode(*RECORDED).code == 130
    return output.with_name("saved.jsonl.unfinished")


def figures(outcome):
    report = json.loads(outcome.out)
    for own in report["strategies"].values():
        assert own.pop("replies_per_second") > 0
    return report


@pytest.mark.parametrize("flags", MODES.values(), ids=MODES)
def test_a_resumed_run_equals_an_unbroken_one_and_repeats_nothing(decode, searches, output, flags):
    expected, content = figures(decode(*flags)), output.read_bytes()
    output.unlink()
    searches.contexts = 0
    for most in (3, 17):
        searches.most = most
        stopped = decode(*flags, "--resume")
        assert f"keeps {searches.contexts} replies" in stopped.err
        assert most <= searches.contexts <= most + 1
        assert [path.name for path in output.parent.iterdir()] == ["saved.jsonl.unfinished"]
    assert figures(decode(*flags, "--resume")) == expected
    assert output.read_bytes() == content
    assert searches.contexts == 24
    assert list(output.parent.iterdir()) == [output]


def test_other_data_or_settings_are_refused(decode, journal, tmp_path):
    before, other = journal.read_bytes(), write_dialogues(tmp_path / "other.txt", seed=1)
    again = [*RECORDED, "--resume"]
    assert_refused(decode(*again, data=other), "the data's checksum was")
    assert_refused(decode(*again, "--beam-size", 2), "beam_size=5 and is beam:beam_size=2.")
    assert_refused(decode(*again, "--select", "mbr"), "select:mbr")
    assert_refused(decode(*again, "--replay"), "--replay was False and is True")
    assert_refused(decode("--limit", 3, "--resume"), "examples was 24 and is 3")
    assert_refused(decode(*RECORDED), "--resume", "--overwrite")
    assert journal.read_bytes() == before
    moved = shutil.copy(tmp_path / "distinct.txt", tmp_path / "moved.txt")
    assert "resuming with 4 replies" in decode(*again, data=moved).err


def test_a_finished_run_is_not_replaced_unasked(decode, output):
    decode("--limit", 2)
    content = output.read_bytes()
    assert_refused(decode("--limit", 3, "--resume"), "nothing to resume")
    assert output.read_bytes() == content


def test_a_damaged_journal_is_refused_and_can_be_replaced(decode, journal, output):
    journal.write_bytes(b"no database" * 100)
    assert_refused(decode(*RECORDED, "--resume"), journal, "damaged", "--overwrite")
    output.with_name(".saved.jsonl.1.partial").write_text("half")
    assert decode("--limit", 2, "--overwrite").code == 0
    assert list(output.parent.iterdir()) == [output]


def test_two_runs_cannot_share_an_output(decode, journal):
    with closing(sqlite3.connect(journal)) as other_run:
        other_run.execute("BEGIN EXCLUSIVE")
        for flag in ("--resume", "--overwrite"):
            assert_refused(decode(*RECORDED, flag), "another run is writing")


def test_a_run_that_has_found_nothing_leaves_nothing(decode, searches, output):
    searches.most = 0
    assert decode(*RECORDED).code == 130
    assert list(output.parent.iterdir()) == []


def test_resume_needs_an_output_and_one_host(cli, decode, dialogues_file):
    assert_refused(cli("decode", "--data", dialogues_file, "--resume"), "goes with --output")
    assert_refused(decode("--resume", "--distributed"), "on one host")
