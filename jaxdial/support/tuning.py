"""What is tuned for each kind of device. None of it changes a result beyond rounding."""

from dataclasses import dataclass
from pathlib import Path

import jax

_PROCESSOR = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


@dataclass(frozen=True)
class Tuning:
    """The values for one kind of device.

    Attributes:
        hypotheses_per_batch: About how many hypotheses a device searches at once. A batch runs
            until its slowest context ends, so on a CPU small ones waste least.
        prompt_chunk: How many tokens of a prompt a transformer reads at once.
        skip_padding: Whether training multiplies only the real tokens, in blocks that fit the
            cache. Accelerators prefer one product over everything.
    """

    hypotheses_per_batch: int
    prompt_chunk: int
    skip_padding: bool


CPU = Tuning(hypotheses_per_batch=160, prompt_chunk=64, skip_padding=True)
ACCELERATOR = Tuning(hypotheses_per_batch=4800, prompt_chunk=256, skip_padding=False)


def tuning() -> Tuning:
    """The values for the devices that JAX runs on."""
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR


def fastest_training_precision() -> str:
    """bfloat16 where the devices have instructions for it. Without them it is the slower."""
    if jax.default_backend() != "cpu":
        return "bfloat16"
    flags = _PROCESSOR.read_text().split() if _PROCESSOR.exists() else []
    return "bfloat16" if _BFLOAT16_FLAGS.intersection(flags) else "float32"
