"""A common spelling, so that spacing and capitals do not give a lower-casing model away.

Only plain words are respelt. Whatever else stands between two spaces, such as a number, an
address or an emoticon, stays as it is, and so do code and the lines.
"""

import re
import unicodedata

from jaxdial.conversation.text import tokenize

_LETTER = r"[^\W\d_]"
_CONTRACTION = re.compile(rf"(?i)(?<={_LETTER}) ' (?=(?:m|s|t|d|re|ve|ll|clock|all|am)\b)")
_TIGHTENED = [
    # Addresses, emoticons and numbers come first, as their marks are no punctuation.
    r"\b(?:https? : / / |www \. |\w+ @ )?(?:www \. )?\w+ \. (?:com|org|net|edu|gov)\b",
    r"(?<!\S)[:;] (?:[-'] )?(?:\)(?: \))*|\((?![^()]*\))|[dp](?!\S))|< 3(?!\S)(?! [.,] \d)",
    r"\b\d{1,3}(?: , \d{3}\b)+(?: \. \d+)?|\b\d{1,3}(?: \. \d+)+|\b\d{1,2} : \d\d\b",
    rf"(?<={_LETTER}) - (?={_LETTER})|(?<=\w) / (?=\w)|(?<=\d) %|[$#£€] (?=\d)",
    r"(?<!\S)[(\[] | (?:[.,!?)\]]|[:;](?!\S))",
]
_QUOTATION = re.compile(r'" ([^"]*?) ?"')

_PLAIN_MARKS = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "…": "..."})
_CHUNK = re.compile(r"(\s*)((?:`[^`]*`|\S)+)")
_WORD = re.compile(
    rf"""([(\["'*~]*)({_LETTER}+(?:(?:['—,-]|\.\.\.){_LETTER}+)*)([)\]"'*~.,!?;:]*)"""
)
# Emoticons and numbers that are written in letters.
_NO_WORD = re.compile(r"(?:[xX][DP]+|D[:;]|[oOuUT][w-][oOuUT]|[IVX]{2,})[.,!?]*")
_ABBREVIATION = re.compile(rf"\(?(?:{_LETTER}\.){{2,}}")
_FENCE = re.compile(r"[\s>]*(?:(?:[-*]|\d+\.) +)?(`{3,}(?!.*`)|~{3,})")
_INDENTED_CODE = re.compile(r"(?: {4}|\t)\s*+(?![-*+] |\d+[.)] )")


def displayed(text: str) -> str:
    """`text` in sentence case, with plain spacing and quotes."""
    text = text.strip()
    if text == " ".join(tokenize(text)):
        text = _detokenized(text)
    lines, fence = [], ""
    for line in text.split("\n"):
        if fence:
            fence = "" if line.strip("> \t\r").startswith(fence) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif not _INDENTED_CODE.match(line):
            line = _respelt_line(line)
        lines.append(line)
    return "\n".join(lines)


def _detokenized(text: str) -> str:
    """Take out the spaces that the paper's tokenizer puts around every mark.

    It has lost the difference between "3.5" and "3. 5", so the likelier reading is taken.
    """
    for pattern in _TIGHTENED:
        text = re.sub(pattern, lambda match: match[0].replace(" ", ""), text)
    text = re.sub(r"(?<= :)[dp]\b", lambda match: match[0].upper(), text)
    return _QUOTATION.sub(r'"\1"', text)


def _respelt_line(line: str) -> str:
    content = line.rstrip()
    chunks = _CHUNK.findall(content if "`" in content else _CONTRACTION.sub("'", content))
    shown: list[str] = []
    sentence_starts, after_word = True, False
    for index, (space, chunk) in enumerate(chunks):
        following = chunks[index + 1][1] if index + 1 < len(chunks) else ""
        word = _respelt_word(chunk, sentence_starts)
        ends_clause = not chunk.strip(".,!?")
        if ends_clause and (after_word or (index and _ends_in_number(shown[-1], following))):
            space = ""
        elif index and not space.strip(" "):
            space = " "
        if after_word and chunk in ("—", "–") and following[:1].isalpha():
            word = "-"
        shown += [space, word or _with_plain_marks(chunk)]
        sentence_starts = _ends_sentence(shown[-1], sentence_starts)
        after_word = bool(word) or (ends_clause and not space)
    return "".join(shown) + line[len(content) :]


def _ends_in_number(chunk: str, following: str) -> bool:
    """Whether `chunk` is a number that cannot go on in the chunk after the next mark."""
    return chunk.isdigit() and not following[:1].isdigit()


def _respelt_word(chunk: str, capital: bool) -> str | None:
    """`chunk` in the common spelling, if it is a plain word with its punctuation."""
    match = _WORD.fullmatch(unicodedata.normalize("NFC", chunk).translate(_PLAIN_MARKS))
    if not match or _NO_WORD.fullmatch(chunk):
        return None
    before, word, after = match.groups()
    word = word.lower().replace("—", " - ").replace(",", ", ").replace("...", "... ")
    word = re.sub(rf"\bi\b(?!-)|(?<=\.\.\. ){_LETTER}", lambda first: first[0].upper(), word)
    return before + (word[0].title() + word[1:] if capital else word) + after


def _with_plain_marks(chunk: str) -> str:
    """Plain quotes around a number or a name, but not within an address, code or other scripts."""
    plain = chunk.translate(_PLAIN_MARKS)
    return plain if re.fullmatch(r"""[A-Za-z0-9"'().,!?$%-]+""", plain) else chunk


def _ends_sentence(chunk: str, at_start: bool) -> bool:
    """Whether a sentence starts after `chunk`. Bullets and the like leave that as it was."""
    if chunk.rstrip("\"')]*~").endswith((".", "!", "?")):
        return not _ABBREVIATION.fullmatch(chunk)
    is_marker = re.fullmatch(r"\W+|\d+\)", chunk)
    return at_start and bool(is_marker)
