"""Fonts for the characters that matplotlib's own lacks, such as Chinese ones in a name."""

import logging
import unicodedata
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

log = logging.getLogger(__name__)

USUAL_FONT = "DejaVu Sans"  # it comes with matplotlib
_PLAIN_STYLES = ("Regular", "Book", "Normal", "Medium", "Roman", "W3")


def families_for(text: str) -> list[str]:
    """The usual font, and after it the installed ones that `text` needs."""
    families = (_family_of(character) for character in text if character != "\n")
    return list(dict.fromkeys([USUAL_FONT, *filter(None, families)]))


def drawable(text: str) -> str:
    """`text`, with its code point in place of each character that no installed font has."""
    # Joiners and variation selectors show nothing, so they need no stand-in.
    kept = [c for c in text if _family_of(c) or unicodedata.category(c) not in ("Cf", "Mn")]
    if not all(map(_family_of, kept)):
        _say_that_fonts_lack()
    return "".join(c if _family_of(c) else f"[{ord(c):04X}]" for c in kept)


@cache
def _say_that_fonts_lack() -> None:
    log.warning(
        "No installed font has all the characters of these names, so plots show their code points. "
        "Install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean."
    )


@cache
def _family_of(character: str) -> str | None:
    if font_manager.get_font(font_manager.findfont(USUAL_FONT)).get_char_index(ord(character)):
        return USUAL_FONT
    for path, font in _installed():
        if font.get_char_index(ord(character)):
            return _registered(path, font.family_name)
    return None


@cache
def _registered(path: str, family: str) -> str:
    font_manager.fontManager.addfont(path)
    return family


@cache
def _installed() -> list[tuple[str, FT2Font]]:
    """Upright outline fonts, those without serifs first.

    They are read from the disk, as matplotlib's own list misses any that came after its first run.
    """
    found: dict[str, tuple[str, FT2Font]] = {}
    for path in sorted(font_manager.findSystemFonts(), key=lambda one: Path(one).name):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # a damaged file, or one of coloured emoji
            continue
        is_boxes = "lastresort" in font.family_name.lower().replace(" ", "")
        if font.scalable and not is_boxes and font.style_name in _PLAIN_STYLES:
            found.setdefault(font.family_name, (path, font))
    return sorted(found.values(), key=lambda one: "Sans" not in one[1].family_name)
