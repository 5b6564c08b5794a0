"""The search settings as flags, and the strategies that they describe."""

import logging
import re
from dataclasses import fields
from typing import Any

from jaxdial.cli.options import Setting
from jaxdial.search.strategies import STRATEGIES, Strategy
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name

log = logging.getLogger(__name__)

_HELP = {
    "beam_size": "Hypotheses kept at each step.",
    "n_best": "A beam search stops once this many hypotheses have ended.",
    "length_penalty": "Higher favours longer replies; 0 ranks by log-probability.",
    "no_repeat_ngram_size": "No n-gram of this size appears twice in a reply; 0 is off.",
    "min_length": "Fewest tokens in a reply.",
    "max_length": "Most tokens in a reply. The one setting that greedy takes.",
    "iterations": "Beam searches in one iter-beam search.",
    "min_distance": "Hamming distance that iter-beam keeps from earlier iterations.",
    "shared_prefix": "Opening tokens that iterations may share.",
    "groups": "Beam searches in one diverse-beam search.",
    "diversity_penalty": "What diverse-beam takes off for each earlier group's use of a token.",
    "samples": "Replies that sample draws.",
    "temperature": "Below 1, sample favours likely tokens more.",
    "top_k": "Sample among only so many likeliest tokens; 0 is off.",
    "top_p": "Sample among only the likeliest tokens that hold this share.",
    "seed": "Seeds sample.",
}
SELECT_HELP = "score, log-prob, mmi, mbr, fresh, mmi:WEIGHT, fresh:WEIGHT or your FILE.py:FUNCTION."


def _setting(name: str) -> Setting:
    found = {kind: f for kind in STRATEGIES for f in fields(STRATEGIES[kind]) if f.name == name}
    usual = next(iter(found.values()))
    others = (f"; {kind} {f.default}" for kind, f in found.items() if f.default != usual.default)
    return Setting(name, usual.type, _HELP[name], f"{usual.default}{''.join(others)}", "Search")


SEARCH_SETTINGS = [_setting(name) for name in _HELP]


def build_strategies(names: list[str], flags: dict[str, Any]) -> list[Strategy]:
    """Each named strategy, with those of `flags` that it takes."""
    strategies, unused = [], set(flags)
    for name in dict.fromkeys(name.lower() for name in names):
        if name not in STRATEGIES:
            raise JaxdialError(f"--strategy {name}: is unknown. Use {', '.join(STRATEGIES)}.")
        taken = flags.keys() & {field.name for field in fields(STRATEGIES[name])}
        unused -= taken
        try:
            strategies.append(STRATEGIES[name](**{setting: flags[setting] for setting in taken}))
        except ValueError as error:
            message = re.sub("|".join(_HELP), lambda match: flag_name(match[0]), str(error))
            raise JaxdialError(f"{message}.") from error
    for setting in sorted(unused):
        log.warning("%s has no effect on %s.", flag_name(setting), " or ".join(names))
    return strategies
