"""The owner's pages of a large study, on Linux: `python -m benchmarks.owner --data FILE`."""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from benchmarks.measuring import seconds
from jaxdial.dialogues import read_dialogues
from jaxdial.reporting.tables import TextTable, markdown
from tests.study.simulated_study import simulate_study

VIEWS = {
    "overview": "",
    "annotators": "annotators",
    "annotators with signs of careless work": "annotators?group=with+signs+of+careless+work",
    "transcripts by system and score": "transcripts?system=beam&score=1",
    "transcripts, page 700": "transcripts?page=699",
}
DOWNLOADS = {
    **{name: f"export/{name}" for name in ("annotators.csv", "turns.csv", "transcripts.jsonl")},
    "backup": "backup",
}
ROUNDS = 5


@contextmanager
def _served(folder: Path) -> Iterator[tuple[int, str]]:
    """The id of the server's process, and the owner's address."""
    command = [sys.executable, "-m", "jaxdial", "study", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            yield server.pid, server.stdout.readline().split()[1]
        finally:
            server.terminate()


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def _fetch(url: str) -> None:
    with urlopen(url) as response:
        while response.read(2**20):
            pass


def _row(name: str, pid: int, url: str, rounds: int) -> list[str]:
    before = _cpu_seconds(pid)
    median = statistics.median(seconds(partial(_fetch, url)) for _ in range(rounds))
    cpu = (_cpu_seconds(pid) - before) / rounds
    return [name, f"{median:.2f} s", f"{cpu:.2f} s", f"{_peak_megabytes(pid):.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="dialogues to take messages from")
    parser.add_argument("--conversations", type=int, default=20_000)
    arguments = parser.parse_args()
    texts = [turn for dialogue in read_dialogues(arguments.data) for turn in dialogue.turns]
    with tempfile.TemporaryDirectory() as place, socket.create_server(("127.0.0.1", 0)) as idle:
        never_asked = f"http://127.0.0.1:{idle.getsockname()[1]}/v1"
        simulate_study(folder := Path(place), arguments.conversations, texts, never_asked)
        size = (folder / "study.sqlite").stat().st_size / 1e6
        with _served(folder) as (pid, owner):
            print(f"The database has {size:.0f} MB. The server took {_peak_megabytes(pid):.0f} MB.")
            rows = [_row(name, pid, owner + path, ROUNDS) for name, path in VIEWS.items()]
            rows += [_row(name, pid, owner + path, 1) for name, path in DOWNLOADS.items()]
    headers = ["view or download", "time", "the server's CPU time", "its peak memory so far"]
    print(markdown(TextTable(headers, rows)))


if __name__ == "__main__":
    main()
