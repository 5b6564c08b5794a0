"""The secrets that a system names: read from the environment, and kept out of messages."""

import os
from collections.abc import Iterable

from jaxdial.support.errors import JaxdialError
from jaxdial.systems.config import EndpointTable

# Servers quote a key whole, or its two ends. So many of its characters in a row count as a quote.
_TELLING_LENGTH = 6


class Credentials:
    """The `headers` of a system's requests, from the variables that it names and no others."""

    def __init__(self, system: EndpointTable) -> None:
        named = {
            header.lower(): _variable(system, variable, f"the header {header}", "headers_env")
            for header, variable in system.headers_env.items()
        }
        key = system.api_key_env and _variable(system, system.api_key_env, "a key", "api_key_env")
        # Some servers that check no key still want the header. Azure has one of its own.
        bearer = {"authorization": f"Bearer {key or 'none'}"}
        self.headers = named if "api-key" in named and not key else bearer | named
        self._pieces = _pieces([key or "", *named.values()])

    def hidden_in(self, text: str) -> str:
        """`text` on one line, without the words that hold a secret or a part of one."""
        return " ".join(
            "[hidden]" if "***" in word or any(piece in word for piece in self._pieces) else word
            for word in text.split()
        )


def _variable(system: EndpointTable, variable: str, purpose: str, setting: str) -> str:
    # The variable goes unnamed, since its name may be a key that was pasted in by mistake.
    value = os.environ.get(variable, "").strip()
    if not value:
        raise JaxdialError(
            f"The system {system.name!r} needs {purpose}. Set the variable of its {setting}."
        )
    if not (value.isascii() and value.isprintable()):
        raise JaxdialError(
            f"The system {system.name!r} has a line break or a character outside ASCII in the "
            f"variable of its {setting}. Copy the value again."
        )
    return value


def _pieces(secrets: Iterable[str]) -> set[str]:
    return {
        word[start : start + _TELLING_LENGTH]
        for secret in secrets
        for word in secret.split()
        for start in range(max(1, len(word) - _TELLING_LENGTH + 1))
    }
