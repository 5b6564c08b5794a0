"""The figures that need references: F1, and sacrebleu's chrF and BLEU.

sacrebleu counts the matches of each reply. Its two formulas are written again here for arrays,
because the intervals of many pairs evaluate them millions of times.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import regex
import sacrebleu
from sacrebleu.metrics import BLEU, CHRF  # type: ignore[attr-defined]

from jaxdial.metrics.f1 import content_words, overlap_f1
from jaxdial.metrics.jackknife import Figure, Floats, FromSums, Scale, is_yes_or_no, mean_of
from jaxdial.metrics.words import UNSPACED_CHARACTER
from jaxdial.replies.reply_sets import Item
from jaxdial.support.signatures import Parts

FEWEST_FOR_BLEU = 30  # it hangs on shared 4-grams, of which fewer items may have none
_CHRF_SCALE = Scale(0, 100, is_pooled=True)
_BLEU_SCALE = Scale(0, 100, is_pooled=True, fewest=FEWEST_FOR_BLEU)
_SAMPLED_REFERENCES = 2000
_CHRF, _BLEU = slice(1, 19), slice(19, 29)  # where their statistics follow a reply's F1


def suited_tokenizer(items: Sequence[Item]) -> str:
    """sacrebleu's default, unless the references are mostly in scripts without spaces."""
    references = [reference for item in items for reference in item.references]
    text = " ".join(references[:: 1 + len(references) // _SAMPLED_REFERENCES])
    unspaced = len(UNSPACED_CHARACTER.findall(text))
    if unspaced <= len(regex.findall(r"\w+", UNSPACED_CHARACTER.sub(" ", text))):
        return "13a"
    return "zh" if len(regex.findall(r"\p{Han}", text)) > 0.9 * unspaced else "char"


def overlap_signature(items: Sequence[Item], tokenizer: str) -> Parts:
    """The settings of both metrics, in sacrebleu's own words."""
    counts = {len(item.references) for item in items if item.references}
    shared = f"nrefs={counts.pop() if len(counts) == 1 else 'var'},case=mixed"
    return {
        "sacrebleu": sacrebleu.__version__,
        "chrf": f"{shared},eff=yes,nc=6,nw=0,space=no",
        "bleu": f"{shared},eff=no,tok={tokenizer},smooth=exp",
    }


def overlap_figures(
    items: Sequence[Item],
    texts: Mapping[str, Sequence[str | None]],
    tokenizer: str,
    on_progress: Callable[[int], object],
) -> dict[str, dict[str, Figure]]:
    """Each system's figures.

    Args:
        items: Those that have references are scored.
        texts: Each system's reply to each of them, or None.
        tokenizer: One of sacrebleu's, for BLEU.
        on_progress: Gets 1 for each item.
    """
    # Without `force` it warns of replies that end in " .", through a logger of its own.
    metrics = CHRF(), BLEU(tokenize=tokenizer, force=True)
    found = np.full((len(texts), _BLEU.stop, len(items)), np.nan)
    for index, item in enumerate(items):
        replies = {row: own[index] for row, own in enumerate(texts.values())}
        said = {row: text for row, text in replies.items() if text is not None}
        if item.references and said:
            statistics = _statistics(set(said.values()), item.references, metrics)
            found[list(said), :, index] = [statistics[text] for text in said.values()]
        on_progress(1)
    return {
        system: {
            "f1": mean_of(own[0], Scale(0, 1, is_yes_or_no(own[0]))),
            "chrf": FromSums(own[_CHRF], chrf, ~np.isnan(own[0]), _CHRF_SCALE),
            "bleu": FromSums(own[_BLEU], bleu, ~np.isnan(own[0]), _BLEU_SCALE),
        }
        for system, own in zip(texts, found, strict=True)
    }


def _statistics(
    replies: set[str], references: Sequence[str], metrics: Sequence[Any]
) -> dict[str, list[float]]:
    """Item by item, since the n-grams of all references together would take gigabytes."""
    expected = [content_words(reference) for reference in references]
    found = {}
    for reply in replies:
        words = content_words(reply)
        found[reply] = [max(overlap_f1(words, reference) for reference in expected)]
    for metric in metrics:
        # sacrebleu has no public way to a segment's statistics. Its own tests of significance
        # take this one.
        metric._ref_cache = metric._cache_references([[text] for text in references])
        for reply in replies:
            found[reply] += metric._extract_corpus_statistics([reply], None)[0]
    return found


def chrf(sums: Floats) -> Floats:
    """chrF2, from the replies', the references' and the shared character n-grams of each order."""
    said, expected, shared = sums[0::3], sums[1::3], sums[2::3]
    orders = np.maximum(((said > 0) & (expected > 0)).sum(axis=0), 1)
    precision = (shared / np.maximum(said, 1)).sum(axis=0) / orders
    recall = (shared / np.maximum(expected, 1)).sum(axis=0) / orders
    return np.where(recall > 0, 100 * 5 * precision * recall / (4 * precision + recall), 0.0)


def bleu(sums: Floats) -> Floats:
    """BLEU, from both lengths, and the matched and all n-grams of each of the four orders."""
    length, reference_length, matched, total = sums[0], sums[1], sums[2:6], sums[6:]
    # NIST's smoothing: the first order without a match gets half of one, the next a quarter.
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=0))
    brevity = np.exp(np.minimum(1 - reference_length / length, 0))
    score = 100 * brevity * np.exp(np.log(smoothed / total).mean(axis=0))
    return np.where(matched.any(axis=0) & total.all(axis=0), score, 0.0)
