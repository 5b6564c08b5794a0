"""Training steps of both presets, beside the same model on `torch.nn.LSTM`, on the same batches."""

from pathlib import Path

import jax
import numpy as np
import torch

from benchmarks.device import allow_tf32, is_cpu, torch_device
from benchmarks.measuring import Report, Result, race
from benchmarks.torch_model import TorchSeq2Seq
from benchmarks.workloads import PAPER_VOCABULARY
from jaxdial.conversation.text import PAD
from jaxdial.dialogues import read_dialogues
from jaxdial.dialogues.dialogue_files import Splits
from jaxdial.models.batching import length_batches
from jaxdial.models.lstm.network import Dropout, Seq2Seq
from jaxdial.models.lstm.text import Batch, collate
from jaxdial.models.lstm.weights import assemble, initial_weights
from jaxdial.support.devices import one_device, replicate
from jaxdial.support.tuning import fastest_training_precision
from jaxdial.training.lstm_data import encode_splits
from jaxdial.training.settings import PRESETS, Settings
from jaxdial.training.update import TrainState, train_step

# How many batches are timed, and how often.
PLANS = {"paper": (1, 3), "small": (4, 5)}
ACCELERATOR_PLAN = (8, 5)


def measure(data: Path) -> Report:
    """Time each preset's step on batches of `data`, and in bfloat16 too if the device has it."""
    report = Report([], [])
    for name, preset in PRESETS.items():
        count, rounds = PLANS[name] if is_cpu() else ACCELERATOR_PLAN
        batches = _batches(data, preset, count)
        size = min(PAPER_VOCABULARY, preset.training.max_vocabulary)
        tokens = sum(int((batch.targets != PAD).sum()) for batch in batches)
        for precision in dict.fromkeys(["float32", fastest_training_precision()]):
            ms = race_steps(preset.changed({"precision": precision}), size, batches, rounds)
            what = f"training, {name} preset, {precision}, per token"
            ours, theirs = ms["ours"] / tokens, ms["theirs"] / tokens
            report.results.append(Result(what, ours, "PyTorch", theirs, "ms"))
    return report


def _batches(data: Path, settings: Settings, count: int) -> list[Batch]:
    """Full batches, evenly spread over an epoch's range of lengths."""
    pairs = encode_splits(Splits(read_dialogues(data), []), settings).train
    rows = settings.training.batch_size
    groups = length_batches([len(pair.context) for pair in pairs], rows, np.random.default_rng(0))
    batches = [collate([pairs[index] for index in group], rows) for group in groups]
    batches.sort(key=lambda batch: (batch.contexts != PAD).sum())
    return [batches[int((n + 0.5) * len(batches) / count)] for n in range(count)]


def race_steps(
    settings: Settings, size: int, batches: list[Batch], rounds: int
) -> dict[str, float]:
    """The ms that "ours" and "theirs" take for `batches`, with a vocabulary of `size` tokens."""
    mesh, training = one_device(), settings.training
    weights = initial_weights(settings.model, size, seed=0)
    peer = TorchSeq2Seq(assemble(settings.model, weights), training)
    _require_same_loss(assemble(settings.model, weights), peer, batches[0])
    state = replicate(TrainState.fresh(weights, training.average_decay > 0), mesh)
    parameters = list(peer.train().parameters())
    average = [parameter.detach().clone() for parameter in parameters]
    optimizer = torch.optim.AdamW(
        parameters, training.learning_rate, weight_decay=training.weight_decay, fused=True
    )
    allow_tf32(True)
    mixed = training.precision == "bfloat16"

    def ours() -> None:
        nonlocal state
        for batch in batches:
            inputs = replicate((np.int32(0), batch), mesh)
            state, _ = train_step(state, *inputs, settings.model, training, mesh)
        jax.block_until_ready(state)

    def theirs() -> None:
        for batch in batches:
            optimizer.zero_grad()
            with torch.autocast(torch_device(), torch.bfloat16, enabled=mixed):
                loss = peer.loss(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, training.clip_norm, foreach=True)
            optimizer.step()
            if training.average_decay:
                with torch.no_grad():
                    torch._foreach_lerp_(average, parameters, 1 - training.average_decay)

    runs = {"ours": ours, "theirs": theirs}
    race(runs, 1)  # to compile
    return race(runs, rounds)


def _require_same_loss(network: Seq2Seq, peer: TorchSeq2Seq, batch: Batch) -> None:
    @jax.jit
    def target_log_probs(network: Seq2Seq, batch: Batch) -> jax.Array:
        return network.target_log_probs(batch, Dropout(), one_device())

    with jax.default_matmul_precision("highest"):
        ours = -target_log_probs(network, batch).sum() / (batch.targets != PAD).sum()
    allow_tf32(False)
    with torch.no_grad():
        theirs = float(peer.eval().loss(batch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
