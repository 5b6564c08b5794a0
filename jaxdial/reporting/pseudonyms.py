"""Results for sharing, in which annotators have pseudonyms in place of their ids."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from jaxdial.calibration.results import Calibration

# The audit writes each name as `repr` does, and `listed` first cuts it to this length.
_LISTED_LENGTH = 40
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# A conversation's id, as in "'c7' by 'ann'", may be made from the annotator's.
_NAME = re.compile(rf"(?P<conversation>{_QUOTED} by )?(?P<name>{_QUOTED})")
_CONDITION = re.compile(r"(--where [^=]*=)(.*?)(?= --where |: \d)")
_ABSENT_VALUES = re.compile(r"No row has .* there; the values are .*")


def with_pseudonyms(results: Sequence[Calibration]) -> list[Calibration]:
    """The same results with "annotator 1", "annotator 2", ... in every table and sentence.

    An annotator has one pseudonym in all of `results`. The numbers follow the first result's table
    of annotators, so they say nothing about the ids.
    """
    ids = dict.fromkeys(name for result in results for name in result.annotators["name"])
    pseudonyms = {name: f"annotator {number}" for number, name in enumerate(ids, start=1)}
    return [_renamed(result, pseudonyms) for result in results]


def _renamed(result: Calibration, pseudonyms: Mapping[str, str]) -> Calibration:
    quoted = {form: pseudonyms[name] for name in pseudonyms for form in _quoted_forms(name)}
    systems = {form for name in result.systems["name"] for form in _quoted_forms(name)}

    def reworded(sentences: list[str]) -> list[str]:
        return [_reworded(_masked(one, pseudonyms), quoted, systems) for one in sentences]

    return replace(
        result,
        annotators=result.annotators.assign(name=result.annotators["name"].map(pseudonyms)),
        ratings=result.ratings.assign(annotator=result.ratings["annotator"].map(pseudonyms)),
        guesses=reworded(result.guesses),
        warnings=reworded(result.warnings),
        audit=reworded(result.audit),
    )


def _quoted_forms(name: str) -> tuple[str, str]:
    return repr(name), repr(name[:_LISTED_LENGTH])


def _masked(sentence: str, pseudonyms: Mapping[str, str]) -> str:
    """Hide what `--where` ruled out, as it may be the id of someone who is not in the result."""

    def mask(match: re.Match[str]) -> str:
        flag, value = match.groups()
        return flag + ("…" if flag.endswith("!=") else pseudonyms.get(value, value))

    return _ABSENT_VALUES.sub("A value matched no row.", _CONDITION.sub(mask, sentence))


def _reworded(sentence: str, pseudonyms: Mapping[str, str], systems: Collection[str]) -> str:
    def rename(match: re.Match[str]) -> str:
        name, before = match["name"], sentence[: match.start()].lower()
        if name not in pseudonyms:
            return match[0]
        if match["conversation"]:
            return f"one by {pseudonyms[name]}"
        # Where both are numbered, '3' is of the kind that the sentence spoke of last.
        if name in systems and before.rfind("annotators") <= before.rfind("systems"):
            return name
        return pseudonyms[name]

    return _NAME.sub(rename, sentence)
