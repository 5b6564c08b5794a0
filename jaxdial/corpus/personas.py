"""Characters to play: a small set written for jaxdial, or those of a dialogue file."""

from pathlib import Path

from jaxdial.corpus.dialogue_files import read_dialogues
from jaxdial.support.errors import JaxdialError

Persona = tuple[str, ...]


def read_personas(path: Path | None) -> list[Persona]:
    """The different personas in a dialogue file, or with no `path` the built-in ones."""
    if path is None:
        blocks = Path(__file__).with_suffix(".txt").read_text("utf-8").split("\n\n")
        return [tuple(block.splitlines()) for block in blocks]
    # Corpora repeat a persona with its lines in another order.
    found = {frozenset(d.persona): d.persona for d in read_dialogues(path) if d.persona}
    if len(found) < 2:
        raise JaxdialError(f"{path}: needs at least two different personas, and has {len(found)}.")
    return list(found.values())
