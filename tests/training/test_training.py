import math
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import pytest

import jaxdial
from jaxdial.conversation.dialogues import examples_of
from jaxdial.dialogues import read_dialogues
from jaxdial.dialogues.dialogue_files import Splits
from jaxdial.training import data, lstm_learner
from jaxdial.training.checkpoint import load_checkpoint
from jaxdial.training.loop import Trainer
from jaxdial.training.run_folder import sole_writer
from jaxdial.training.settings import PAPER, SMALL
from jaxdial.training.update import learning_rate
from tests.helpers import PETS, ROOT, TINY, assert_refused, json_lines, write_dialogues
from tests.training.helpers import as_released


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def train(cli, dialogues_file, out):
    """Train the tiny model. A flag in `more` takes the place of its usual value."""
    usual = ["--train", dialogues_file, "--out", out, *TINY]

    def run(*more):
        pairs = zip(usual[::2], usual[1::2], strict=True)
        return cli(
            "train", *(part for pair in pairs if pair[0] not in more for part in pair), *more
        )

    return run


def assert_same_run(folder, other):
    assert (folder / "model.safetensors").read_bytes() == (other / "model.safetensors").read_bytes()
    losses = [
        [
            (line["step"], line["train_loss"], line["valid_loss"])
            for line in json_lines(f / "metrics.jsonl")
        ]
        for f in (folder, other)
    ]
    assert losses[0] == losses[1]


def assert_resumed(outcome, step):
    """It goes on from `step`. Starting afresh would give the same weights, but log more steps."""
    assert f"resuming from step {step}" in outcome.err
    logged = re.findall(r"step (\d+), epoch", outcome.err)
    assert list(map(int, logged)) == list(range(step + 20, 121, 20))


def test_it_learns_to_read_its_persona(train, out, dialogues_file):
    assert train("--max-steps", 500, "--checkpoint-every", 500, "--valid", dialogues_file).code == 0
    bot = jaxdial.load(out)
    history = ["hi !", "hello , how are you ?", "any pets ?"]
    for pet in PETS:
        reply = bot.reply(history, persona=[f"{pet} lover."], strategy=jaxdial.Greedy())
        assert reply.text == f"{pet} , of course ."


def test_each_checkpoint_leaves_a_line_of_metrics_and_a_plot(tiny_model):
    steps = [line["step"] for line in json_lines(tiny_model / "metrics.jsonl")]
    assert steps == [20, 40, 60, 80, 100, 120]
    assert (tiny_model / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(train, out, dialogues_file, tiny_model):
    command = [sys.executable, ROOT / "train.py", "--train", dialogues_file, "--out", out, *TINY]
    with subprocess.Popen([*command, "--max-steps", "120"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (out / "loss.png").exists():
            time.sleep(0.005)
        process.kill()
    step = load_checkpoint(out)[0].step
    assert 0 < step < 120
    assert_resumed(train("--max-steps", 120, "--resume"), step)
    assert_same_run(out, tiny_model)


# The first 5 files are those of step 0, and the next 6 those of the first checkpoint.
@pytest.mark.parametrize(("files_written", "step"), [(0, 0), (1, 0), (3, 0), (6, 20), (9, 20)])
def test_a_run_that_dies_between_two_files_resumes(train, out, tiny_model, files_written, step):
    replace, remaining = Path.replace, iter(range(files_written))

    def replace_or_die(path, target):
        if next(remaining, None) is None:
            raise SystemExit(137)
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        assert train("--max-steps", 120).code == 137
    (out / ".model.safetensors.1.partial").write_text("half")
    assert_resumed(train("--max-steps", 120, "--resume"), step)
    assert_same_run(out, tiny_model)
    assert not list(out.glob(".*.partial"))


def test_resume_remembers_the_data_and_settings_and_can_go_further(cli, train, out, tiny_model):
    train("--max-steps", 40)
    assert_resumed(cli("train", "--out", out, "--resume", "--max-steps", 120), 40)
    assert cli("train", "--out", out, "--resume").code == 0
    assert_same_run(out, tiny_model)


def test_resume_refuses_other_settings_or_data(train, out, tiny_model, tmp_path):
    shutil.copytree(tiny_model, out)
    assert_refused(train("--resume", "--seed", 5), "--seed 0, not 5")
    assert_refused(train("--resume", "--preset", "paper"), "--preset small, not paper")
    other = write_dialogues(tmp_path / "other.txt", seed=1)
    assert_refused(train("--resume", "--train", other), "other dialogues")
    assert_same_run(out, tiny_model)


def test_a_model_is_replaced_only_when_asked_and_the_input_is_good(train, out, tiny_model):
    shutil.copytree(tiny_model, out)
    assert_refused(train(), out, "--overwrite")
    assert_refused(train("--overwrite", "--valid", "missing.txt"), "missing.txt")
    (out / "checkpoint.safetensors").unlink()
    assert_refused(train("--resume"), out, "--overwrite")
    assert_same_run(out, tiny_model)
    assert train("--overwrite", "--max-steps", 1).code == 0
    assert [line["step"] for line in json_lines(out / "metrics.jsonl")] == [1]


def test_resume_does_not_fall_back_on_the_papers_run(cli, out):
    assert_refused(cli("train", "--out", out, "--resume"), "no checkpoint")


def test_two_runs_cannot_share_a_folder(train, out, tiny_model):
    shutil.copytree(tiny_model, out)
    with sole_writer(out):
        for flags in ([], ["--overwrite"], ["--resume"]):
            assert_refused(train(*flags), "a run is under way")
    assert_same_run(out, tiny_model)


def test_a_non_finite_loss_leaves_the_last_good_checkpoint(train, out, monkeypatch):
    real_step = lstm_learner.train_step

    def poisoned(state, step, *rest):
        if step == 25:
            state = state._replace(weights={k: w * jnp.nan for k, w in state.weights.items()})
        return real_step(state, step, *rest)

    monkeypatch.setattr(lstm_learner, "train_step", poisoned)
    assert_refused(train("--max-steps", 60), "not finite at step 26", "of step 20")
    assert load_checkpoint(out)[0].step == 20
    assert math.isfinite(jaxdial.load(out).log_prob("hello", "hi"))


def test_it_stops_early_and_keeps_the_best_model(train, out, tmp_path):
    valid = tmp_path / "unlike.txt"
    valid.write_text("1 any pets ?\t? you are how , hello\n")
    assert train("--valid", valid, "--patience", 5, "--max-steps", 999).code == 0
    lines = json_lines(out / "metrics.jsonl")
    best = min(lines, key=lambda line: line["valid_loss"])
    assert lines[-1]["step"] == best["step"] + 20  # 5 epochs of 3 steps, to the next checkpoint
    (example,) = examples_of(read_dialogues(valid))
    kept = jaxdial.load(out).log_prob(example.reply, example.history)
    assert -kept / 7 == pytest.approx(best["valid_loss"], abs=1e-4)
    (out / "model.safetensors").unlink()
    assert_refused(train("--resume"), "has lost its model.safetensors")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batch-size", 0], "--batch-size 0"),
        (["--learning-rate", "nan"], "--learning-rate nan"),
        (["--preset", "huge"], "paper or small"),
        (["--dataset", "convai2"], "--dataset and --train"),
        (["--resume", "--overwrite"], "Pass one of them"),
        (["--glove", "missing.txt"], "missing.txt"),
        (["--glove", "840B", "--tokenizer", "subwords"], "--glove goes with --tokenizer words"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(train, out, flags, message):
    assert_refused(train(*flags), message)
    assert not out.exists()


def test_vectors_of_another_width_than_asked_for_are_refused(train, tmp_path):
    (tmp_path / "v.txt").write_text("cat 1 2 3\n")
    assert_refused(train("--glove", tmp_path / "v.txt"), "--embedding-size is 32", "3 wide")


def test_a_longer_run_gets_a_longer_decay_unless_one_was_chosen(dialogues_file, out, monkeypatch):
    monkeypatch.setattr(Trainer, "run", lambda trainer: trainer._save())
    run = {"out": out, "preset": "small", "embedding_size": 8, "overwrite": True}

    def decay(**more):
        jaxdial.train(dialogues_file, **run | more)
        return load_checkpoint(out)[0].settings.training.decay_steps

    resumed = {"resume": True, "overwrite": False}
    assert [decay(max_steps=2), decay(max_steps=9100, **resumed)] == [7800, 9000]
    assert [decay(max_steps=9100), decay(max_steps=9200, **resumed)] == [9000, 9100]
    assert [decay(decay_steps=50), decay(max_steps=9100, **resumed)] == [50, 50]


def test_the_start_competes_and_each_epoch_is_validated(cli, tiny_model, tmp_path, out):
    unlike, valid = tmp_path / "unlike.txt", write_dialogues(tmp_path / "valid.txt")
    unlike.write_text("".join(f"1 {n} pets ?\t? you are how , hello\n" for n in range(20)))
    done = cli("train", "--init", tiny_model, "--train", unlike, "--valid", valid, "--out", out)
    assert [line["step"] for line in json_lines(out / "metrics.jsonl")] == [0, 2, 4]
    assert "training did not help" in done.out
    assert (out / "model.safetensors").read_bytes() == (
        tiny_model / "model.safetensors"
    ).read_bytes()


def test_a_released_run_goes_on_with_its_data_read_anew(train, out, tiny_model, tmp_path):
    shutil.copytree(tiny_model, out)
    lines = json_lines(out / "metrics.jsonl")
    # As when its validation replies were also trained on, so that nothing could beat the loss.
    as_released(out, history=[lines[0] | {"valid_loss": 1e-3}, *lines[1:]])
    other = write_dialogues(tmp_path / "other.txt", seed=1)
    assert_refused(train("--resume", "--train", other), "other dialogues")
    done = train("--resume", "--max-steps", 140)
    assert "began with another release" in done.err
    kept = load_checkpoint(out)[0].best.valid_loss
    assert kept == pytest.approx(
        min(m["valid_loss"] for m in [*lines, json_lines(out / "metrics.jsonl")[-1]])
    )
    assert "another release" not in train("--resume", "--max-steps", 141).err


def test_the_papers_run_keeps_its_data_and_its_words(dialogues_file, out, monkeypatch):
    dialogues = read_dialogues(dialogues_file)  # in which most replies are repeats
    monkeypatch.setattr(data, "read_dataset", lambda *_: Splits(dialogues, dialogues[:3]))
    monkeypatch.setattr(Trainer, "run", lambda trainer: begun.append(trainer))
    begun, sizes = [], {"embedding_size": 32, "encoder_size": 24, "decoder_size": 32}
    jaxdial.train(out=out, glove="none", **sizes)
    assert begun[0].record.settings == PAPER.changed(sizes)
    assert begun[0].learner.summary.startswith("120 training and 6 validation replies")


def test_python_expands_the_home_folder(dialogues_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(Trainer, "run", lambda trainer: trainer._save())
    shutil.copy(dialogues_file, tmp_path / "d.txt")
    (tmp_path / "v.txt").write_text("cat 1 2 3\n")
    folder = jaxdial.train("~/d.txt", valid="~/d.txt", glove="~/v.txt", out="~/a", preset="small")
    assert (folder, (folder / "vocab.txt").exists()) == (tmp_path / "a", True)
    monkeypatch.setattr(Trainer, "run", lambda trainer: None)
    assert jaxdial.train("~/d.txt", init="~/a", out="~/b") == tmp_path / "b"


def test_the_learning_rate_schedules():
    def rates(preset, steps):
        return [float(learning_rate(preset.training, jnp.int32(step))) for step in steps]

    assert rates(PAPER, [0, 10**6]) == pytest.approx([1e-3, 1e-3])
    assert rates(SMALL, [0, 99, 10**6]) == pytest.approx([3e-5, 3e-3, 6e-5], rel=1e-4)
