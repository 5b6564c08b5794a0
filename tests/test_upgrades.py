"""Every stored format can change. The steps and the added settings here are made up."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest

import jaxdial
from jaxdial import JaxdialError
from jaxdial.decoding.strategies import check_strategy
from jaxdial.dialogues import read_dialogues
from jaxdial.models.lstm import folder as model_folder
from jaxdial.replies import candidate_files
from jaxdial.search.strategies import STRATEGIES
from jaxdial.study import config
from jaxdial.study.chat.ratings import read_records
from jaxdial.study.store import database, values
from jaxdial.support.formats import TRANSCRIPTS, RecordFormat
from jaxdial.support.tensors import read_tensors, write_tensors
from jaxdial.systems import config as systems
from jaxdial.training import checkpoint
from tests.helpers import ROOT
from tests.study.helpers import transcripts_of


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "run")


@pytest.fixture
def study(run):
    return run / "mixed-study"


@pytest.fixture
def add_step(monkeypatch):
    return lambda stored, step: monkeypatch.setitem(stored.upgrades, stored.version + 1, step)


def rows(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def sql(*statements):
    def step(connection):
        for statement in statements:
            connection.execute(statement)
        return connection

    return step


def test_a_file_gets_the_steps_that_it_has_not_had_in_order():
    stored = RecordFormat({n: lambda old, n=n: old | {"had": [*old["had"], n]} for n in (3, 2)})
    assert stored.read({"had": []}, "file") == {"had": [2, 3], "format_version": 3}
    assert stored.read({"had": [], "format_version": 2}, "file")["had"] == [3]
    assert stored.read({"had": [], "format_version": 3}, "file")["had"] == []


@pytest.mark.parametrize("version", [0, -1, 1.5, True, "1", None, float("nan"), float("inf")])
def test_what_is_no_version_is_not_blamed_on_the_release(version):
    with pytest.raises(JaxdialError, match="file: its format version must be a number"):
        RecordFormat().read({"format_version": version}, "file")


def test_a_model_is_upgraded_and_keeps_its_digest(run, add_step):
    def step(stored):
        stored.config["model"]["max_context"] = 17
        return stored._replace(tensors={name: 0 * one for name, one in stored.tensors.items()})

    digest = model_folder.load_model(run).digest
    add_step(model_folder.FORMAT, step)
    model = model_folder.load_model(run)
    assert (model.max_context, model.digest) == (17, digest)


def test_a_checkpoint_is_upgraded_once(run, add_step):
    def step(stored):
        return stored._replace(record=stored.record | {"preset": stored.record["preset"] + "!"})

    preset = checkpoint.load_checkpoint(run)[0].preset
    add_step(checkpoint.FORMAT, step)
    checkpoint.save_checkpoint(run, *checkpoint.load_checkpoint(run))
    assert checkpoint.load_checkpoint(run)[0].preset == f"{preset}!"


def test_candidates_and_a_studys_settings_are_upgraded(run, study, add_step):
    add_step(candidate_files.CANDIDATES, lambda old: old | {"reference": old["reference"].upper()})
    add_step(config.FORMAT, lambda old: old | {"title": old["instructions"]})
    first = next(candidate_files.read_candidates(run / "candidates.jsonl"))
    assert first.reference == "HELLO, HOW ARE YOU?"
    assert first.format_version == candidate_files.CANDIDATES.version
    assert config.read_config(study).title == "Chat."


def test_transcripts_are_upgraded_and_newer_ones_refused(run, add_step):
    path = run / "replay.jsonl"
    add_step(TRANSCRIPTS, lambda old: old | {"system_persona": ["upgraded"]})
    assert read_dialogues(path)[0].persona == ("upgraded",)
    path.write_text(path.read_text().replace('version": 1', 'version": 99'))
    with pytest.raises(JaxdialError, match=r"line 1: has format version 99.* Upgrade jaxdial"):
        read_dialogues(path)


def test_newer_files_are_refused_with_the_cure(run, study):
    for path in (run / "config.json", run / "candidates.jsonl", study / "study.toml"):
        text = path.read_text().replace('version": 1', 'version": 99')
        path.write_text(text.replace("version = 1", "version = 99"))
    tensors, _ = read_tensors(run / checkpoint.CHECKPOINT)
    write_tensors(run / checkpoint.CHECKPOINT, tensors, {"format_version": "99"})
    rows(study / "study.sqlite", "PRAGMA user_version=99")
    for read, path in [
        (jaxdial.load, run),
        (checkpoint.load_checkpoint, run),
        (lambda path: list(candidate_files.read_candidates(path)), run / "candidates.jsonl"),
        (config.read_config, study),
        (database.open_for_writing, study),
        (read_records, study),
    ]:
        with pytest.raises(JaxdialError, match=r"version 99, so a newer .* Upgrade jaxdial"):
            read(path)


def test_a_database_is_upgraded_after_a_backup(study, add_step):
    add_step(database.FORMAT, sql("ALTER TABLE seats ADD COLUMN note TEXT"))
    add_step(database.FORMAT, sql("UPDATE seats SET note = status", "UPDATE scale SET high = 9"))
    # As after a crash, the last change is only in the write-ahead log.
    with closing(sqlite3.connect(study / "study.sqlite")) as earlier:
        earlier.executescript("UPDATE scale SET low = 0")
        before = list(earlier.iterdump())
        for _ in range(2):
            database.open_for_writing(study).close()
    assert rows(study / "study.sqlite", "SELECT count(*) FROM seats WHERE note = 'rated'") == [(4,)]
    assert rows(study / "study.sqlite", "PRAGMA user_version") == [(database.FORMAT.version,)]
    with closing(sqlite3.connect(study / "study.version-1.sqlite")) as backup:
        assert list(backup.iterdump()) == before
        assert backup.execute("PRAGMA user_version").fetchone() == (1,)


@pytest.mark.parametrize("last", [sql("DROP TABLE nothing"), lambda it: it.executescript("")])
def test_a_failed_upgrade_changes_nothing(study, add_step, last):
    add_step(database.FORMAT, sql("DROP TABLE messages", "DELETE FROM scale"))
    add_step(database.FORMAT, last)
    before = (study / "study.sqlite").read_bytes()
    with pytest.raises(JaxdialError, match="left as it was"):
        database.open_for_writing(study)
    assert (study / "study.sqlite").read_bytes() == before


def test_reading_an_older_database_leaves_it_as_it_is(study, add_step):
    add_step(database.FORMAT, sql("UPDATE seats SET score = 10 * score"))
    before = (study / "study.sqlite").read_bytes()
    assert [rated["score"] for rated in read_records(study).rated] == [10, 30, 40, 30]
    assert (study / "study.sqlite").read_bytes() == before
    assert list(study.glob("*.sqlite")) == [study / "study.sqlite"]


@pytest.mark.parametrize("name", ["study", "mixed-study"])
def test_the_steps_lead_to_the_schema_of_a_new_database(run, name, tmp_path):
    def schema(folder):
        database.open_for_writing(folder).close()
        found = rows(folder / "study.sqlite", "SELECT name, sql FROM sqlite_master")
        return {name: "".join((text or "").split()) for name, text in found}

    assert schema(run / name) == schema(tmp_path)


def test_version_2_keeps_every_row_and_derives_its_own(study):
    path, tables = (
        study / "study.sqlite",
        ["systems", "visits", "conversations", "messages", "seats"],
    )
    before = {table: rows(path, f"SELECT * FROM {table}") for table in tables}
    with closing(database.open_for_writing(study)) as connection:
        assert values.settle_value(connection, "common_spelling", False) is True
    for table, old in before.items():
        assert [row[: len(old[0])] for row in rows(path, f"SELECT * FROM {table}")] == old
    assert rows(path, "SELECT 1 FROM visits WHERE code_given_at IS NOT finished_at") == []
    transcripts = transcripts_of(study)
    seconds = [turn["seconds"] for t in transcripts for turn in t["turns"] if "seconds" in turn]
    assert sorted(seconds) == [
        s for (s,) in rows(path, "SELECT seconds FROM reply_times ORDER BY 1")
    ]
    first = [turn["text"] for turn in transcripts[0]["turns"] if turn["speaker"] == "annotator"]
    effort = rows(path, "SELECT messages, characters FROM chat_efforts WHERE seat = 1")
    assert effort == [(len(first), len("".join(first)))]


def test_a_study_without_ratings_is_free_to_choose_its_spelling(study):
    with closing(sqlite3.connect(study / "study.sqlite")) as earlier, earlier:
        earlier.execute("UPDATE seats SET status = 'abandoned'")
    with closing(database.open_for_writing(study)) as connection:
        for wanted in (False, True, False):
            assert values.settle_value(connection, "common_spelling", wanted) is wanted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": "How rude?"}, r'question = "Wie schön\?", and it is now "How rude\?"'),
        ({"scale_labels": ("good", "bad")}, r'scale_labels = \["bad", "good"\], and it is now'),
    ],
)
def test_the_wording_is_pinned_at_the_first_start_after_the_upgrade(study, change, message):
    wording = {"question": "Wie schön?", "scale_labels": ("bad", "good")}
    with closing(database.open_for_writing(study)) as connection:
        database.pin_settings(connection, {}, (1, 4), wording)
        with pytest.raises(JaxdialError, match=message):
            database.pin_settings(connection, {}, (1, 4), wording | change)
        database.pin_settings(connection, {}, (1, 4), wording)
        connection.execute("UPDATE seats SET status = 'abandoned'")
        database.pin_settings(connection, {}, (1, 4), wording | change)


@dataclass(frozen=True)
class SampleWithMoreSettings(jaxdial.Sample):
    banned: tuple[str, ...] = ("um", "er")
    patience: int = 2

    def __post_init__(self):
        hash(self)


def serve_again(study, name, **changes):
    """Pin the stored systems again, one of them as today's bot would describe itself."""
    with closing(database.open_for_writing(study)) as connection:
        stored = connection.execute("SELECT name, settings FROM systems")
        today = {name: json.loads(settings) for name, settings in stored}
        today[name] |= changes
        database.pin_settings(connection, today, (1, 4))
    return transcripts_of(study)[-1]["status"]


def test_a_new_search_setting_locks_nobody_out(study, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "sample", SampleWithMoreSettings)
    with pytest.raises(JaxdialError, match=r"banned was \['um', 'er'\] and is \['oh'\]"):
        serve_again(study, "sample", banned=("oh",))
    today = check_strategy("sample", config.read_config(study).systems[0].search_settings).settings
    assert today["banned"] == ("um", "er")
    # The second time, the tuple has been stored as a list.
    for _ in range(2):
        assert serve_again(study, "sample", **today) == "open"
    with pytest.raises(JaxdialError, match="temperature was 2 and is 1"):
        serve_again(study, "sample", temperature=1)


def test_a_new_endpoint_setting_locks_nobody_out(study, monkeypatch):
    class WithMoreSettings(systems.PinnedEndpoint):
        roles: tuple[str, str] = ("user", "assistant")

    monkeypatch.setattr(systems, "PinnedEndpoint", WithMoreSettings)
    with pytest.raises(JaxdialError, match="roles was"):
        serve_again(study, "remote", roles=("human", "bot"))
    assert serve_again(study, "remote", roles=("user", "assistant")) == "open"


def test_a_setting_that_a_newer_release_pinned_is_not_dropped(study):
    with closing(database.open_for_writing(study)) as connection:
        (stored,) = connection.execute("SELECT settings FROM systems WHERE name = 'sample'")
        connection.execute("UPDATE systems SET settings = json_set(settings, '$.patience', 3)")
        with pytest.raises(JaxdialError, match=r"patience was 3 .* upgrade jaxdial"):
            database.pin_settings(connection, {"sample": json.loads(stored[0])}, (1, 4))
