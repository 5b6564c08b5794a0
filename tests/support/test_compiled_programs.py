"""JAX's own cache, in the states that a killed process can leave it in."""

import os
import subprocess
import sys

COMPILE = """
import jax
from jaxdial.support.cache import keep_compiled_programs
keep_compiled_programs()
for function in (abs, jax.lax.neg, jax.lax.sin, jax.lax.cos):
    jax.jit(function)(1.0)
"""


def test_the_next_run_stores_and_reads_programs_again(tmp_path):
    def run():
        own = {name: x for name, x in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        command = [sys.executable, "-W", "error::UserWarning", "-c", COMPILE]
        subprocess.run(command, env=own | {"JAXDIAL_CACHE": str(tmp_path)}, check=True)
        return sorted((tmp_path / "compiled").glob("*-cache"))

    whole, unread, empty, cut = entries = run()
    written = whole.stat().st_mtime_ns
    unread.with_name(unread.name.replace("-cache", "-atime")).unlink()
    # Another process has read these two since, which gave them an access time.
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:20])
    assert run() == entries
    assert whole.stat().st_mtime_ns == written
    assert min(entry.stat().st_size for entry in entries) > 20
    assert len(list((tmp_path / "compiled").glob("*-atime"))) == 4
