"""The same searches in PyTorch: all iterations of all contexts in one batch of rows.

Shapes: B contexts, I iterations of K hypotheses, t tokens so far, V tokens in the vocabulary.
"""

import math

import torch
from torch import Tensor

from benchmarks.device import allow_tf32, torch_device
from benchmarks.torch_model import TorchSeq2Seq, TorchStepper
from jaxdial.conversation.text import END, NEVER_IN_A_REPLY, PAD, START
from jaxdial.models.batching import length_batches, pad
from jaxdial.models.lstm.folder import TrainedModel
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.search.rules import Rules
from jaxdial.training.settings import PAPER

_BLOCK = 64


class TorchSearch:
    """Greedy, beam and iterative beam search over a copy of `model`."""

    def __init__(self, model: TrainedModel) -> None:
        self.stepper = TorchStepper(TorchSeq2Seq(model.network, PAPER.training))
        self.vocabulary = model.vocabulary
        self.steps = 0  # of the last batch

    def search(self, contexts: list[list[int]], strategy: Strategy, rows: int) -> list[list[str]]:
        """The texts of each context's candidates, best first, found in batches of `rows`."""
        allow_tf32(False)
        found = {}
        for indices in length_batches([len(context) for context in contexts], rows):
            chosen = [contexts[index] for index in indices]
            padded = torch.tensor(
                pad(chosen, len(chosen), max(map(len, chosen))), device=torch_device()
            )
            found.update(zip(indices, self._search(padded, strategy), strict=True))
        return [found[index] for index in range(len(contexts))]

    @torch.inference_mode()
    def _search(self, contexts: Tensor, strategy: Strategy) -> list[list[str]]:
        rules = strategy.to_rules()
        shape = (len(contexts), rules.iterations, rules.beam_size)
        memory, state = self.stepper.start(contexts, rules.hypotheses)
        device = contexts.device
        tokens = torch.empty(*shape, 0, dtype=torch.long, device=device)  # [B, I, K, t]
        last = torch.full(shape, START, device=device)
        totals = torch.full(shape, -math.inf, device=device)
        totals[..., 0] = 0  # each iteration begins with one live hypothesis
        first_rows = torch.arange(math.prod(shape), device=device).view(shape)[..., :1]
        ended_count = totals.new_zeros(*shape[:2], 1)
        ended = []  # each as its score, its index [context, iteration, hypothesis] and its tokens
        while totals.max() > -math.inf:
            log_probs = self.stepper.step(memory, state, last.flatten()).view(*shape, -1)
            _rule_out(log_probs, tokens, rules)
            totals, parents, last = _choose(log_probs, totals, tokens, strategy)
            tokens = torch.cat([tokens.take_along_dim(parents[..., None], 2), last[..., None]], -1)
            if rules.beam_size > 1:
                state = state[:, :, (parents + first_rows).flatten()]
            ends = (last == END) & (totals > -math.inf)
            if ends.any():
                scores = totals[ends] / ((5 + tokens.shape[-1]) / 6) ** rules.length_penalty
                ended += zip(
                    scores.tolist(), ends.nonzero().tolist(), tokens[ends].tolist(), strict=True
                )
                ended_count += ends.sum(-1, keepdim=True)
                totals = totals.masked_fill(ends | (ended_count >= rules.n_best), -math.inf)
        self.steps = tokens.shape[-1]
        return self._rank(ended, len(contexts), rules)

    def _rank(self, ended: list, contexts: int, rules: Rules) -> list[list[str]]:
        texts = [{} for _ in range(contexts)]
        room = [[rules.returned_per_iteration] * rules.iterations for _ in range(contexts)]
        for _, (context, iteration, _), tokens in sorted(ended, key=lambda end: -end[0]):
            if room[context][iteration]:
                room[context][iteration] -= 1
                texts[context].setdefault(self.vocabulary.decode(tokens[:-1]))
        return [list(unique) for unique in texts]


def _rule_out(log_probs: Tensor, tokens: Tensor, rules: Rules) -> None:
    """Give the tokens that may not come next a log-probability of -inf, in place."""
    length, n = tokens.shape[-1], rules.no_repeat_ngram_size
    banned = list(NEVER_IN_A_REPLY)
    if length < rules.min_length:
        banned.append(END)
    log_probs[..., banned] = -math.inf
    if length == rules.max_length:
        log_probs[..., END + 1 :] = -math.inf
    elif 0 < n <= length:
        ngrams = tokens.unfold(-1, n, 1)
        repeats = (ngrams[..., :-1] == tokens[..., None, length - n + 1 :]).all(-1)
        log_probs.scatter_(-1, torch.where(repeats, ngrams[..., -1], PAD), -math.inf)


def _choose(log_probs: Tensor, totals: Tensor, tokens: Tensor, strategy: Strategy) -> list[Tensor]:
    """The kept extensions' totals, parents and tokens, each [B, I, K]."""
    if not isinstance(strategy, IterativeBeam):
        return _likeliest(log_probs, totals)
    past_prefix = tokens.shape[-1] + 1 - strategy.shared_prefix
    if not 0 < past_prefix <= strategy.min_distance:
        return _likeliest(log_probs, totals)
    # The iterations choose in order, and each bars later ones from extensions close to its own.
    # Where there is nothing to bar, the padding token stands in, as it is banned anyway.
    kept = []
    for i in range(strategy.iterations):
        kept.append(_likeliest(log_probs[:, i], totals[:, i]))
        values, parents, chosen = kept[-1]
        prefixes = tokens[:, i].take_along_dim(parents[..., None], 1)[:, None, None]
        close = (tokens[:, i + 1 :, :, None] != prefixes).sum(-1) < past_prefix
        barred = torch.where(
            close & (values > -math.inf)[:, None, None], chosen[:, None, None], PAD
        )
        log_probs[:, i + 1 :].scatter_(-1, barred, -math.inf)
    return [torch.stack(part, 1) for part in zip(*kept, strict=True)]


def _likeliest(log_probs: Tensor, totals: Tensor) -> list[Tensor]:
    k = totals.shape[-1]
    best, tokens = _top_k(log_probs, k)
    values, places = (best + totals[..., None]).flatten(-2).topk(k)
    return [values, places // k, tokens.flatten(-2).gather(-1, places)]


def _top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """jaxdial's own trick, since it helps here too: look only in the blocks with the top maxima."""
    size = values.shape[-1]
    if values.numel() < 100_000 or size < 4 * k * _BLOCK:
        return values.topk(k)
    whole = size - size % _BLOCK
    blocks = values[..., :whole].unflatten(-1, (-1, _BLOCK)).amax(-1).topk(k).indices
    every = torch.arange(size, device=values.device)
    places = (blocks[..., None] * _BLOCK + every[:_BLOCK]).flatten(-2)
    places = torch.cat([places, every[whole:].expand(*places.shape[:-1], -1)], -1)
    best, chosen = values.gather(-1, places).topk(k)
    return best, places.gather(-1, chosen)


def same_candidates(replies: list, texts: list[list[str]]) -> int:
    """For how many contexts jaxdial's replies and the peer's texts list the same candidates."""
    ours = [[candidate.text for candidate in reply.candidates] for reply in replies]
    return sum(found == expected for found, expected in zip(ours, texts, strict=True))
