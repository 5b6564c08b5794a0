"""Named arrays in safetensors files, with a checksum."""

import hashlib
import json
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

_CHECKSUM = "jaxdial_sha256"


def write_tensors(
    path: Path, tensors: Mapping[str, ArrayLike], metadata: dict[str, str] | None = None
) -> None:
    """Replace `path` with `tensors`, the texts of `metadata`, and a checksum of both."""
    # safetensors writes non-contiguous arrays wrongly, and its own files are private (0600).
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    metadata = metadata or {}
    checksum = {_CHECKSUM: _checksum(contiguous, metadata)}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata | checksum))


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """The arrays and the metadata in `path`. They are checked if the file has a checksum."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            metadata = file.metadata() or {}
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise JaxdialError(f"{path}: is missing or damaged ({error}). Restore it.") from error
    stated = metadata.pop(_CHECKSUM, None)
    if stated is not None and stated != _checksum(tensors, metadata):
        raise JaxdialError(
            f"{path}: is damaged, as it does not match its checksum. Restore it from a copy."
        )
    return tensors, metadata


def _checksum(tensors: Tensors, metadata: dict[str, str]) -> str:
    """Stored files depend on this definition, so it never changes."""
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    found = hashlib.sha256(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        found.update(tensors[name].tobytes())
    return found.hexdigest()
