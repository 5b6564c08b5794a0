"""Fine-tuning beside transformers and peft: `python -m benchmarks.finetuning --data FILE`.

Each takes steps of AdamW on the first four dialogues of FILE, in a process of its own, with
bfloat16 products if the device has instructions for them. Ours is a whole run of
`jaxdial.train`, so its memory includes writing checkpoints. The memory is the host's.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.chat_models import add_model_argument, chat_model
from benchmarks.measuring import Result, run_process
from benchmarks.presentation import table

DIALOGUES, STEPS, RANK = 4, 3, 16
PLANS = {"in full": (0, "transformers"), f"LoRA of rank {RANK}": (RANK, "peft")}


def _ours(model: str, data: Path, rank: int, folder: Path) -> dict:
    """Time the steps after the first checkpoint, and leave the peer their tokens in `folder`."""
    import jax

    import jaxdial
    from jaxdial.conversation.dialogues import chat_messages, examples_of
    from jaxdial.dialogues import read_dialogues
    from jaxdial.models.loading import open_model
    from jaxdial.support.tuning import fastest_training_precision
    from jaxdial.training.pretrained.packing import conversation_of

    if jax.device_count() > 1:
        raise SystemExit(
            "The peer uses one device. Hide the others, as with CUDA_VISIBLE_DEVICES=0."
        )
    dialogues = read_dialogues(data)[:DIALOGUES]
    chats = [chat_messages((*dialogue.turns, ""), dialogue.persona)[:-1] for dialogue in dialogues]
    limits = {"max_steps": 2 * STEPS, "checkpoint_every": STEPS, "patience": 2 * STEPS}
    run = jaxdial.train(chats, valid=chats[:1], init=model, out=folder / "run", lora=rank, **limits)
    metrics = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    source, texts = open_model(model), []
    for dialogue in dialogues:
        pairs = [source.pair(example.context, example.reply) for example in examples_of([dialogue])]
        (tree,) = conversation_of(pairs, source.max_context)
        assert tree.places[-1] == len(tree.tokens) - 1, "the peer takes a chain of tokens"
        texts.append({name: part.tolist() for name, part in tree._asdict().items()})
    work = {"texts": texts, "precision": fastest_training_precision()}
    (folder / "work.json").write_text(json.dumps(work))
    tokens, targets = (sum(len(text[name]) for text in texts) for name in ("tokens", "targets"))
    return {"seconds": targets / metrics["tokens_per_second"], "tokens": tokens}


def _theirs(model: str, rank: int, folder: Path) -> dict:
    from benchmarks.torch_finetuning import fastest_steps

    work = json.loads((folder / "work.json").read_text())
    return fastest_steps(model, work["texts"], rank, STEPS, work["precision"])


def _compare(name: str, model: str, data: Path) -> tuple[list[Result], str]:
    rank, peer = PLANS[name]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.finetuning", "--data", str(data)]
        command += ["--model", model, "--rank", str(rank), "--folder", folder]
        finished = [run_process([*command, "--side", side]) for side in ("ours", "theirs")]
    ours, theirs = (json.loads(one.output.splitlines()[-1]) for one in finished)
    speeds = [ours["tokens"] / one["seconds"] for one in (ours, theirs)]
    peaks = [one.megabytes for one in finished]
    results = [
        Result(f"fine-tuning {name}, per token", 1000 / speeds[0], peer, 1000 / speeds[1], "ms"),
        Result(f"fine-tuning {name}, peak memory", peaks[0], peer, peaks[1], "MB"),
    ]
    note = f"{name}: {speeds[0]:,.0f} tokens/s, and {peer} {speeds[1]:,.0f} ({theirs['layout']})."
    return results, note


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a dialogue file")
    add_model_argument(parser)
    for name, kind in {"--side": str, "--rank": int, "--folder": Path}.items():
        parser.add_argument(name, type=kind, help=argparse.SUPPRESS)  # for its own processes
    given = parser.parse_args()
    if given.side == "ours":
        print(json.dumps(_ours(given.model, given.data, given.rank, given.folder)))
    elif given.side == "theirs":
        print(json.dumps(_theirs(given.model, given.rank, given.folder)))
    else:
        with chat_model(given.model) as model:
            found = [_compare(name, model, given.data) for name in PLANS]
        rows = [result for results, _ in found for result in results]
        print(table(rows), "", *(f"- {note}" for _, note in found), sep="\n")


if __name__ == "__main__":
    main()
