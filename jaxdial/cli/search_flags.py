"""The search settings as flags, and the strategies that they describe."""

import logging
import re
from dataclasses import fields
from typing import Any

from jaxdial.cli.options import Setting
from jaxdial.search.strategies import STRATEGIES, Strategy, setting_descriptions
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
    return Setting(name, usual.type, description, "; ".join(defaults), "Search")


_NAMES = dict.fromkeys(field.name for kind in STRATEGIES.values() for field in fields(kind))
SEARCH_SETTINGS = [_setting(name) for name in _NAMES]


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
            message = re.sub("|".join(_NAMES), lambda match: flag_name(match[0]), str(error))
            raise JaxdialError(f"{message}.") from error
    for setting in sorted(unused):
        log.warning("%s has no effect on %s.", flag_name(setting), " or ".join(names))
    return strategies
