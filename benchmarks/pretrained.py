"""SmolLM2-135M beside transformers and CTranslate2: `python -m benchmarks.pretrained`.

All three compute in float32 on all cores, from one prompt of 200 tokens, for exactly 24 steps.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measuring import Result, race, run_process, seconds
from benchmarks.presentation import table
from jaxdial import Beam, IterativeBeam

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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


def _ours(precision: str = "float32") -> Callable:
    from jaxdial.decoding.decoder import load_decoder

    decoder = load_decoder(MODEL, precision)
    return lambda prompt, strategy: decoder.search([prompt], strategy, 1)


def _transformers() -> Callable:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(os.cpu_count())
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def generate(prompt: list[int], beams: int) -> object:
        with torch.inference_mode():
            lengths = {"min_new_tokens": STEPS, "max_new_tokens": STEPS}
            return model.generate(
                torch.tensor([prompt]), num_beams=beams, do_sample=False, **lengths
            )

    return generate


def _ctranslate2() -> Callable:
    import ctranslate2
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        generator = ctranslate2.Generator(
            folder, compute_type="float32", intra_threads=os.cpu_count()
        )
    tokenizer = AutoTokenizer.from_pretrained(MODEL)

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


def measure(names: list[str]) -> list[Result]:
    ours, prompt, results = _ours(), _prompt(PROMPT), []
    peers = {"transformers": _transformers(), "CTranslate2": _ctranslate2()}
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
    arguments = parser.parse_args()
    if arguments.long_prompt:
        _ours()(_prompt(LONG_PROMPT), IterativeBeam(**FIXED))
        return
    parts, results = arguments.only or [*PLANS, "memory"], []
    # First, while this process is small: a child starts from its parent's peak memory.
    if "memory" in parts:
        peak = run_process([sys.executable, "-m", __spec__.name, "--long-prompt"]).megabytes
        results.append(Result.alone(f"memory, {LONG_PROMPT:,}-token prompt", peak, "MB"))
    if timed := [part for part in parts if part in PLANS]:
        results = measure(timed) + results
    print(table(results))


if __name__ == "__main__":
    main()
