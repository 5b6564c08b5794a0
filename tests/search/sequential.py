"""The search rules in plain Python: one iteration after another, one hypothesis at a time."""

import math
from collections import defaultdict

from jaxdial.search import Beam, Greedy, IterativeBeam


def sequential_search(next_log_probs, strategy, eos, banned):
    """(tokens, log_prob, score) of each candidate. `next_log_probs` maps a prefix to a list."""
    if isinstance(strategy, Greedy):
        strategy = Beam(1, 1, 0, 0, 0, strategy.max_length)
    if not isinstance(strategy, IterativeBeam):
        ended, _ = _beam(next_log_probs, strategy, eos, banned, lambda tokens: False)
        return ended[: strategy.n_best]
    explored = defaultdict(list)

    def too_close(tokens):
        need = min(strategy.min_distance, len(tokens) - strategy.shared_prefix)
        return any(_hamming(tokens, other) < need for other in explored[len(tokens)])

    winners = []
    for _ in range(strategy.iterations):
        ended, kept = _beam(next_log_probs, strategy, eos, banned, too_close)
        winners += ended[:1]
        for tokens in kept:
            explored[len(tokens)].append(tokens)
    unique = {}
    for candidate in sorted(winners, key=lambda candidate: -candidate[2]):
        unique.setdefault(candidate[0], candidate)
    return list(unique.values())


def _beam(next_log_probs, settings, eos, banned, too_close):
    live, ended, everything_kept = [((), 0.0)], [], []
    while live and len(ended) < settings.n_best:
        extensions = [
            ((*tokens, token), total + log_prob)
            for tokens, total in live
            for token, log_prob in enumerate(next_log_probs(tokens))
            if log_prob > -math.inf and token not in banned
        ]
        kept = []
        for tokens, total in sorted(extensions, key=lambda extension: -extension[1]):
            if _fits(tokens, settings, eos) and not too_close(tokens):
                kept.append((tokens, total))
            if len(kept) == settings.beam_size:
                break
        everything_kept += [tokens for tokens, _ in kept]
        live = [(tokens, total) for tokens, total in kept if tokens[-1] not in eos]
        ended += [
            (tokens[:-1], total, total / ((5 + len(tokens)) / 6) ** settings.length_penalty)
            for tokens, total in kept
            if tokens[-1] in eos
        ]
    return sorted(ended, key=lambda candidate: -candidate[2]), everything_kept


def _fits(tokens, settings, eos):
    if tokens[-1] in eos:
        return len(tokens) - 1 >= settings.min_length
    n = settings.no_repeat_ngram_size
    ngrams = [tokens[i : i + n] for i in range(len(tokens) - n + 1)] if n else []
    return len(tokens) <= settings.max_length and len(set(ngrams)) == len(ngrams)


def _hamming(a, b):
    return sum(x != y for x, y in zip(a, b, strict=True))
