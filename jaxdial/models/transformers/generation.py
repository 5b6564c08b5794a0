"""What a chat model's `generation_config.json` says about how it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxdial.search import (
    Beam,
    DiverseBeam,
    Greedy,
    IdeaBeam,
    IterativeBeam,
    PhraseBeam,
    Sample,
    Strategy,
)
from jaxdial.search.settings import MAX_LENGTH, checked
from jaxdial.support.errors import JaxdialError

# Our name for each of the file's. Its `max_length` and `min_length` count the prompt too, and its
# `length_penalty` belongs to another formula, so those are not taken.
_FOR_ALL = {
    "max_new_tokens": "max_length",
    "min_new_tokens": "min_length",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "stop_strings": "stop",
}
_FOR_SAMPLING = {name: name for name in ("temperature", "top_k", "top_p", "min_p")}


@dataclass(frozen=True)
class GenerationConfig:
    """The file's content, which may be empty. Messages call its model `name`."""

    stated: Mapping[str, Any]
    name: str

    def strategies(self) -> list[Strategy]:
        """The strategy that the file asks for, and then those for settings which that one lacks."""
        width = self._settings({"num_beams": "beam_size"}).get("beam_size", 1)
        beam = Beam().with_defaults({"beam_size": width})
        sample = Sample().with_defaults({"samples": 1})
        needs_beam = width > 1 or bool(self._settings(_FOR_ALL).keys() - Greedy().settings.keys())
        own: Strategy = beam if needs_beam else Greedy()
        if self.stated.get("do_sample") and self.stated.get("temperature") != 0:
            own = sample
        return [own, beam, sample, IdeaBeam(), IterativeBeam(), DiverseBeam(), PhraseBeam()]

    def settings_for(self, strategy: Strategy) -> dict[str, Any]:
        """The settings that the file states, under our names."""
        return self._settings(_FOR_ALL | (_FOR_SAMPLING if isinstance(strategy, Sample) else {}))

    def _settings(self, names: Mapping[str, str]) -> dict[str, Any]:
        settings = {}
        for theirs, ours in names.items():
            value = self.stated.get(theirs)
            # Files switch a setting off with null or 0, and top_k with -1 too.
            if not value or value == -1:
                continue
            if ours == "max_length" and isinstance(value, int):
                value = min(value, MAX_LENGTH)
            try:
                settings[ours] = checked(ours, value)
            except ValueError as error:
                raise JaxdialError(
                    f"{self.name}: {error}. Correct {theirs} in its generation_config.json."
                ) from None
        return settings
