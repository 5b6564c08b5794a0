"""Signatures: one line that names the settings behind a result.

jaxdial:0.3.0|model:4f2a|precision:float32|beam:beam_size=10,max_length=40|replay
"""

import hashlib
import re
from collections.abc import Mapping

from jaxdial import __version__

Parts = Mapping[str, object]

_RELEASE = re.compile(r"(^|(?<=\| ))jaxdial:[^|]*\|")
# An endpoint's settings are JSON. Some servers take instructions among the options, as a sentence.
_JSON_TEXT = re.compile(r'(?P<is_prompt>"prompt": )?"(?P<text>(?:[^"\\]|\\.)*)"')


def signature(*parts: Parts) -> str:
    """This release, and then each of `parts` in order.

    A value of None or False leaves its part out, and True writes the name alone. A mapping is
    written as `name:key=value,key=value`. A name may come again in a later one of `parts`.
    """
    return extended(f"jaxdial:{__version__}", *parts)


def extended(earlier: str, *parts: Parts) -> str:
    """An `earlier` signature, with more parts at its end."""
    named = ((name, value) for group in parts for name, value in group.items())
    written = (_part(name, value) for name, value in named if not _is_off(value))
    return "|".join([earlier, *written])


def without_release(line: str) -> str:
    """What decides whether a stored result still fits. Upgrading jaxdial alone does not."""
    return _RELEASE.sub("", line)


def shareable(line: str) -> str:
    """A signature with a digest in place of an endpoint's prompt, which may be private."""

    def hidden(found: re.Match[str]) -> str:
        if not found["is_prompt"] and " " not in found["text"].strip():
            return found[0]
        digest = hashlib.sha256(found["text"].encode(errors="replace")).hexdigest()[:12]
        return f'{found["is_prompt"] or ""}"sha256:{digest}"'

    return _JSON_TEXT.sub(hidden, line) if line.startswith("endpoint:") else line


def changed(earlier: str, now: str) -> str:
    """Two signatures for a message, cut down to the settings that are not in both."""
    lines = [without_release(earlier), without_release(now)]
    settings = [re.split("[|,]", line) for line in lines]
    shared = set(settings[0]) & set(settings[1])
    own = [",".join(one for one in each if one not in shared) for each in settings]
    return "was {} and is {}".format(*(own if all(own) else lines))


def _is_off(value: object) -> bool:
    return value is None or value is False


def _part(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={setting}" for key, setting in value.items())
    text = name if value is True else f"{name}:{value}"
    return text.replace("|", r"\x7c")
