"""The public files that are downloaded once, checked, and kept in the user's cache."""

from pathlib import Path
from typing import NamedTuple

import pooch

from jaxdial.support.cache import cache_folder
from jaxdial.support.errors import JaxdialError


class Download(NamedTuple):
    """A file's address, and the checksum that it must have."""

    url: str
    sha256: str


CONVAI2 = Download(
    "http://parl.ai/downloads/convai2/convai2_fix_723.tgz",
    "d0ae89defe2fd0b0a4221eaa642a457d7d40cef475f54798119c7f3b8dd9361d",
)
GLOVE_840B = Download(
    "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
)


def fetch(download: Download, cure: str) -> Path:
    """The cached file, downloaded first if need be. `cure` says what to do if that fails."""
    name = download.url.rpartition("/")[2]
    try:
        return Path(
            pooch.retrieve(
                download.url, f"sha256:{download.sha256}", name, cache_folder(), progressbar=True
            )
        )
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise JaxdialError(f"{download.url}: cannot be downloaded ({reason}). {cure}") from error
    except ValueError as error:
        raise JaxdialError(
            f"{download.url}: the download does not match its checksum and was discarded. "
            f"Try again. {cure}"
        ) from error
