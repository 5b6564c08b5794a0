"""What earlier releases wrote still opens. The files in `stored/` are never written again."""

import shutil
from pathlib import Path

import pytest

import jaxdial
from jaxdial.corpus import read_dialogues
from jaxdial.dialogue import examples_of
from jaxdial.text import tokenize
from tests.support import json_lines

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
    before, after = json_lines(Path("metrics.jsonl"))
    assert after["valid_loss"] < before["valid_loss"]
