import json
import subprocess
from typing import NamedTuple
from urllib.parse import urlsplit

from jaxdial.study.chat import records
from jaxdial.study.store.database import snapshot

HUMAN = {"name": "people", "kind": "human"}


class Server(NamedTuple):
    process: subprocess.Popen
    url: str
    owner: str

    def kill(self):
        """As `kill -9` does. Returns the port, to start again on."""
        self.process.kill()
        self.process.wait()
        return urlsplit(self.url).port


def write_study(folder, systems, **sections):
    def lines(settings):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())

    quick = {"min_exchanges": [2], "min_reply_seconds": 0, "min_per_annotator": 1}
    sections["protocol"] = quick | sections.get("protocol", {})
    folder.mkdir(exist_ok=True)
    (folder / "study.toml").write_text(
        'instructions = "Chat."\nconsent = "It is <i>stored</i>."\n'
        + "".join(f"[{name}]\n{lines(settings)}" for name, settings in sections.items())
        + "".join(f"[[systems]]\n{lines(system)}" for system in systems)
    )
    return folder


def transcripts_of(folder):
    with snapshot(folder) as database:
        return [records.transcript(database, seat) for seat in records.seats(database)]


def remote(endpoint, name, quality=2, **more):
    return {
        "name": name,
        "kind": "endpoint",
        "base_url": endpoint.url,
        "model": str(quality),
    } | more
