"""Named arrays in safetensors files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import write_bytes

Tensors = dict[str, NDArray[Any]]


def write_tensors(
    path: Path, tensors: Mapping[str, ArrayLike], metadata: dict[str, str] | None = None
) -> None:
    # safetensors writes non-contiguous arrays wrongly, and its own files are private (0600).
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise JaxdialError(f"{path}: is missing or damaged ({error}). Restore it.") from error
