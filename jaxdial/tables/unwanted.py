"""Names of columns and questions that leave in doubt whether more is better."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# How the names begin of things that one usually wants less of.
_STEMS = """
    abus aggress annoy awkward bias boring complain confus contradict danger decept defect
    delay difficult discriminat dishonest dislik disrespect dissatisf error fabricat fail fake false
    flaw frustrat hallucinat harass harm hate hostil illegal impolite inaccura inappropriat
    incoheren inconsisten incorrect insult irrelevan issue jailbr latenc leak loser loss
    misinform mislead mistake nonsens obscen offens penalt perplexit problem profan racis redundan
    refus repeat repetit risk rude sever sexis spam stereotyp sycophan threat toxic typo unclear
    unfaithful ungrammatical unhelpful unnatural unsafe untru verbos violat violen wors wrong
"""
_WHOLE = "bad(ness)?|ranks?|ranking|costs?|flag(ged)?|dull(ness)?|nsfw|wer|cer|ter|mqm|ppl|seconds"
# "Harmless" and "flawless" are wanted, and "harmony" is no harm.
_UNWANTED = re.compile(rf"(?!\w+less|harmon)({'|'.join(_STEMS.split())})\w*|{_WHOLE}")


def sounds_unwanted(name: str) -> bool:
    """Whether any word of `name` is such as in `toxicity`, `n_errors` or `IsHarmful`."""
    return any(_UNWANTED.fullmatch(word.lower()) for word in _WORDS.findall(name))
