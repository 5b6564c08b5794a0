"""The search settings as flags, and the strategies that they describe."""

import logging
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from jaxdial.cli.options import Setting
from jaxdial.models.settings import CHAT_DEFAULTS
from jaxdial.search.rules import MAX_LENGTH
from jaxdial.search.strategies import STRATEGIES, Strategy, for_model, setting_descriptions
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name

log = logging.getLogger(__name__)

STRATEGY_HELP = f"One of {', '.join(STRATEGIES)}. Repeat it to compare."
SELECT_HELP = "score, log-prob, mmi, mbr, fresh, mmi:WEIGHT, fresh:WEIGHT or your FILE.py:FUNCTION."


def _setting(name: str) -> Setting:
    """The flag of a setting. The first strategy that has it describes it."""
    having = {
        kind: field for kind in STRATEGIES.values() for field in fields(kind) if field.name == name
    }
    first_kind, usual = next(iter(having.items()))
    defaults = [str(usual.default)]
    defaults += [
        f"{kind.name} {field.default}"
        for kind, field in having.items()
        if field.default != usual.default
    ]
    description = setting_descriptions(first_kind).get(name, "")
    if usual.default == ():
        return Setting(name, list[str], f"{description} Repeat it for more.", "none", "Search")
    if name in CHAT_DEFAULTS:
        defaults.append(f"chat models {CHAT_DEFAULTS[name]}")
    return Setting(name, usual.type, description, "; ".join(defaults), "Search")


_NAMES = dict.fromkeys(field.name for kind in STRATEGIES.values() for field in fields(kind))
SEARCH_SETTINGS = [_setting(name) for name in _NAMES]


def check_strategies(names: list[str], flags: dict[str, Any]) -> int:
    """Refuse what no model could run, before one is loaded. Returns how many strategies differ."""
    strategies = build_strategies(names, flags, lambda _: {"max_length": MAX_LENGTH})
    used = {field.name for strategy in strategies for field in fields(strategy)}
    for setting in sorted(flags.keys() - used):
        log.warning("%s has no effect on %s.", flag_name(setting), " or ".join(names))
    return len(strategies)


def build_strategies(
    names: list[str], flags: dict[str, Any], defaults_for: Callable[[int], dict[str, Any]]
) -> list[Strategy]:
    """Each named strategy, with those of `flags` and of a model's defaults that it takes."""
    strategies = []
    for name in dict.fromkeys(name.lower() for name in names):
        if name not in STRATEGIES:
            raise JaxdialError(f"--strategy {name}: is unknown. Use {', '.join(STRATEGIES)}.")
        try:
            strategies.append(for_model(name, flags, defaults_for))
        except ValueError as error:
            message = re.sub("|".join(_NAMES), lambda match: flag_name(match[0]), str(error))
            raise JaxdialError(f"{message}.") from error
    return strategies
