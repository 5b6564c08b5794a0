"""JAX's own cache, in the states that a killed process can leave it in."""

import jax
import pytest
from jax._src.compilation_cache import compress_executable, decompress_executable
from jax._src.lru_cache import LRUCache

from jaxdial.support.cache import keep_compiled_programs

PROGRAM = bytes(range(256)) * 9


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXDIAL_CACHE", str(tmp_path))
    monkeypatch.setattr(jax, "config", Unset())
    cache = LRUCache(str(tmp_path / "compiled"), max_size=10**6)
    cache.put("whole", compress_executable(PROGRAM))
    keep_compiled_programs()
    return cache


class Unset:
    """The configuration of a new process."""

    def __init__(self):
        self.values = {"jax_compilation_cache_dir": None}

    def update(self, name, value):
        pass


@pytest.mark.parametrize("read_since", [False, True])
@pytest.mark.parametrize("written", [0, 20, None])
def test_the_next_run_stores_and_reads_programs_again(cache, written, read_since):
    (cache.path / "killed-cache").write_bytes(compress_executable(PROGRAM)[:written])
    if read_since:
        cache.get("killed")
    keep_compiled_programs()
    for key in ("killed", "new"):
        cache.put(key, compress_executable(PROGRAM))
    for key in ("whole", "killed", "new"):
        assert decompress_executable(cache.get(key)) == PROGRAM
