"""What earlier releases wrote still opens. The files in `stored/` are never written again."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import jaxdial
from jaxdial.conversation.dialogues import examples_of
from jaxdial.conversation.text import tokenize
from jaxdial.dialogues import read_dialogues
from jaxdial.study.chat.bots import load_bots
from jaxdial.study.config import read_config
from jaxdial.study.store.database import open_for_writing, pin_settings
from tests.helpers import json_lines
from tests.study.helpers import transcripts_of

RUN = Path(__file__).parent / "stored/version-1"


def test_the_model_scores_as_it_did():
    bot, examples = jaxdial.load(RUN), list(examples_of(read_dialogues(RUN / "dialogues.txt")))
    total = sum(bot.log_prob(e.reply, e.history, persona=e.persona) for e in examples)
    tokens = sum(len(tokenize(example.reply)) + 1 for example in examples)
    (recorded,) = json_lines(RUN / "metrics.jsonl")
    assert -total / tokens == pytest.approx(recorded["valid_loss"], abs=1e-4)


def test_the_checkpoint_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RUN, tmp_path / "run"))
    assert "resuming from step 20" in cli("train", "--out", ".", "--resume", "--max-steps", 22).err
    before, *_, after = json_lines(Path("metrics.jsonl"))
    assert after["valid_loss"] < before["valid_loss"]


def test_the_candidates_give_the_figures_that_they_gave(cli):
    found = json.loads(cli("select", RUN / "candidates.jsonl", "--json").out)["strategies"]["beam"]
    assert found["log_prob_mean"] == pytest.approx(-7.0326135)
    assert found["distinct_pre"] == pytest.approx([3 / 22, 4 / 22, 4 / 22])


def test_the_study_exports_and_its_systems_are_unchanged(cli, tmp_path):
    """It holds one simulated rating."""
    folder = shutil.copytree(RUN / "study", tmp_path / "study")
    assert cli("study", "export", folder).code == 0
    (rated,) = json_lines(folder / "export/transcripts.jsonl")
    assert (rated["system"], rated["score"], len(rated["turns"])) == ("greedy", 2, 10)
    assert [turn["good"] for turn in rated["turns"][1::2]] == [True] + [False] * 4
    with closing(open_for_writing(folder)) as database:
        (stored,) = database.execute(
            "SELECT settings FROM systems WHERE name = 'greedy'"
        ).fetchone()
        # The bundled weights may be replaced. Nothing else may make a running study refuse.
        weights = {"weights": json.loads(stored)["weights"]}
        bots = load_bots(folder, read_config(folder))
        pin_settings(database, {name: bot.settings | weights for name, bot in bots.items()}, (1, 4))


def test_a_study_of_every_kind_of_system_exports_what_it_did(cli, tmp_path):
    """Its ratings are simulated. An export may gain fields, and loses none."""
    folder = shutil.copytree(RUN / "mixed-study", tmp_path / "study")
    assert cli("study", "export", folder, "--out", tmp_path).code == 0
    for name in ("scores.csv", "turns.csv"):
        then, now = pd.read_csv(folder / "export" / name), pd.read_csv(tmp_path / name)
        pd.testing.assert_frame_equal(now[then.columns], then)
    then, now = (json_lines(place / "transcripts.jsonl") for place in (folder / "export", tmp_path))
    for old, new in zip(then, now, strict=True):
        del old["format_version"]
        assert {key: new[key] for key in old} == old


def test_a_study_of_every_kind_of_system_goes_on(tmp_path):
    folder = shutil.copytree(RUN, tmp_path / "run") / "mixed-study"
    bots = load_bots(folder, read_config(folder))
    systems = {name: bot.settings for name, bot in bots.items()} | {"human": {"kind": "human"}}
    with closing(open_for_writing(folder)) as database:
        pin_settings(database, systems, (1, 4))
    statuses = [transcript["status"] for transcript in transcripts_of(folder)]
    assert statuses == ["rated", "rated", "rated", "rated", "abandoned", "open"]


@pytest.mark.parametrize(
    "name", ["replay.jsonl", "self-chat.jsonl", "mixed-study/export/transcripts.jsonl"]
)
def test_transcripts_are_dialogue_files(name):
    for transcript, dialogue in zip(
        json_lines(RUN / name), read_dialogues(RUN / name), strict=True
    ):
        replies = [turn["text"] for turn in transcript["turns"] if turn["speaker"] == "system"]
        assert list(dialogue.turns[1::2]) == replies
        assert list(dialogue.persona) == transcript["system_persona"]
