"""What is tuned for each kind of device. None of it changes a result beyond rounding."""

from dataclasses import dataclass

import jax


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
