"""One spelling for every partner's replies, so that spacing and capitals give none away."""

import re
import unicodedata

_PLAIN = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "—": "-", "–": "-", "…": "..."})
_TOKEN = re.compile(r"(\s*)(\w+|[^\w\s])")
_CONTRACTIONS = {"m", "s", "t", "d", "re", "ve", "ll", "clock", "all", "am"}
_SENTENCE_ENDS = {".", "!", "?"}


def displayed(text: str) -> str:
    """`text` as an annotator sees it: in sentence case, with plain spacing and quotes.

    In English this depends only on the lower-cased tokens, which are all that some bots have.
    """
    found = _TOKEN.findall(unicodedata.normalize("NFC", text).lower().translate(_PLAIN))
    tokens = ["", "", *(token for _, token in found), ""]
    shown, quoting, sentence_starts = [], False, True
    for index, (space, token) in enumerate(found):
        earlier, previous, _, following = tokens[index : index + 4]
        if _foreign_mark(previous) or _foreign_mark(token):
            joined = not space  # accents, emoji and other scripts' punctuation keep their spacing
        else:
            in_quotes = quoting and '"' in (previous, token)
            joined = in_quotes or _joins(earlier, previous, token, following)
        if token == '"':
            quoting = not quoting
        capital = token == "i" or (sentence_starts and token.isalpha())
        if not joined:
            shown.append(" ")
        shown.append(token.capitalize() if capital else token)
        sentence_starts = token in _SENTENCE_ENDS or (sentence_starts and not token.isalnum())
    return "".join(shown).strip()


def _foreign_mark(token: str) -> bool:
    return len(token) == 1 and not token.isascii() and not token.isalnum()


def _joins(earlier: str, previous: str, token: str, following: str) -> bool:
    if token == "'":
        return following in _CONTRACTIONS
    if previous == "'":
        return token in _CONTRACTIONS
    inside_a_number = earlier.isdigit() and previous in ".,:" and token.isdigit()
    return inside_a_number or token in ".,!?;:%)]-/" or previous in "([$#-/"
