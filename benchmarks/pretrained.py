"""A chat model beside transformers and CTranslate2: `python -m benchmarks.pretrained`.

All take exactly 24 steps from one prompt of 200 tokens. On a CPU they compute in float32. On a GPU
they compute in bfloat16, and transformers is the only peer.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.chat_models import add_model_argument, chat_model
from benchmarks.device import is_cpu, torch_device
from benchmarks.measuring import Result, compile_afresh, race, run_process, seconds
from benchmarks.presentation import table
from jaxdial import Beam, IterativeBeam

STEPS, PROMPT, LONG_PROMPT = 24, 200, 2000
FIXED = {"min_length": STEPS - 1, "max_length": STEPS - 1}
PLAIN = {"no_repeat_ngram_size": 0, **FIXED}
# Each with the peers' beams and the number of rounds.
PLANS = {
    "greedy": (Beam(beam_size=1, n_best=1, **PLAIN), 1, 5),
    "beam 5": (Beam(**PLAIN), 5, 3),
    "iter-beam 15 × 5": (IterativeBeam(**PLAIN), 75, 1),
}


def _prompt(length: int) -> list[int]:
    return np.random.default_rng(0).integers(100, 40_000, length).tolist()


def _precision() -> str:
    return "float32" if is_cpu() else "bfloat16"


def _ours(name: str) -> Callable:
    from jaxdial.decoding.decoder import load_decoder

    decoder = load_decoder(name, _precision())
    return lambda prompt, strategy: decoder.search([prompt], strategy, 1)


def _transformers(name: str) -> Callable:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=_precision()).to(torch_device())

    def generate(prompt: list[int], beams: int) -> object:
        with torch.inference_mode():
            lengths = {"min_new_tokens": STEPS, "max_new_tokens": STEPS}
            return model.generate(
                torch.tensor([prompt], device=model.device),
                num_beams=beams,
                do_sample=False,
                **lengths,
            )

    return generate


def _ctranslate2(name: str) -> Callable:
    import ctranslate2
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        generator = ctranslate2.Generator(
            folder, compute_type="float32", intra_threads=os.cpu_count()
        )
    tokenizer = AutoTokenizer.from_pretrained(name)

    def generate(prompt: list[int], beams: int) -> object:
        # Leaving the prompt out of the result is what has it read in one pass.
        (found,) = generator.generate_batch(
            [tokenizer.convert_ids_to_tokens(prompt)],
            beam_size=beams,
            min_length=STEPS,
            max_length=STEPS,
            include_prompt_in_result=False,
        )
        assert len(found.sequences_ids[0]) == STEPS
        return found

    return generate


def measure(model: str, names: list[str]) -> list[Result]:
    """Time the `PLANS` of these `names` on the chat model `model`."""
    compile_afresh()
    ours, prompt, results = _ours(model), _prompt(PROMPT), []
    peers = {"transformers": _transformers(model)}
    if is_cpu():
        peers["CTranslate2"] = _ctranslate2(model)
    for generate in peers.values():
        generate(prompt, 1)
    for name in names:
        strategy, beams, rounds = PLANS[name]
        first = seconds(partial(ours, prompt, strategy))
        runs = {peer: partial(generate, prompt, beams) for peer, generate in peers.items()}
        ms = race({"ours": partial(ours, prompt, strategy)} | runs, rounds)
        print(f"{name} compiles in {first - ms['ours'] / 1000:.0f} s", file=sys.stderr)
        results += [Result(name, ms["ours"], peer, ms[peer], "ms") for peer in peers]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PLANS, "memory"], action="append")
    parser.add_argument("--long-prompt", action="store_true", help="just run the long prompt")
    add_model_argument(parser)
    arguments = parser.parse_args()
    if arguments.long_prompt:
        _ours(arguments.model)(_prompt(LONG_PROMPT), IterativeBeam(**FIXED))
        return
    parts, results = arguments.only or [*PLANS, "memory"], []
    with chat_model(arguments.model) as model:
        # First, while this process is small: a child starts from its parent's peak memory.
        if "memory" in parts:
            command = [sys.executable, "-m", __spec__.name, "--long-prompt", "--model", model]
            what = f"main memory, {LONG_PROMPT:,}-token prompt"
            results.append(Result.alone(what, run_process(command).megabytes, "MB"))
        if timed := [part for part in parts if part in PLANS]:
            results = measure(model, timed) + results
    print(table(results))


if __name__ == "__main__":
    main()
