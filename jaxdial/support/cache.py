"""The folder for downloads and compiled programs. It is safe to delete."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_MAX_COMPILED_BYTES = 2**29


def cache_folder() -> Path:
    """`$JAXDIAL_CACHE`, or else the system's usual place for a user's caches."""
    return Path(os.environ.get("JAXDIAL_CACHE") or user_cache_path("jaxdial"))


def keep_compiled_programs() -> None:
    """Spare later runs the compilation, unless the user has set up JAX's cache already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    folder = cache_folder() / "compiled"
    # With nowhere to write, every run compiles.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
