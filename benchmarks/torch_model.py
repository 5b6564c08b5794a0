"""The encoder-decoder in PyTorch, on `torch.nn.LSTM`, with jaxdial's weights."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.measuring import seconds
from jaxdial.conversation.text import PAD
from jaxdial.models.lstm.network import Seq2Seq
from jaxdial.models.lstm.recurrent import Lstm
from jaxdial.models.lstm.text import Batch
from jaxdial.training.settings import TrainingSettings


def _tensor(parameter: object) -> Tensor:
    return torch.tensor(np.asarray(parameter[...]))


def _linear(kernel: object, bias: object = None) -> nn.Linear:
    layer = nn.Linear(*kernel.shape, bias=bias is not None)
    layer.weight.data = _tensor(kernel).T.contiguous()
    if bias is not None:
        layer.bias.data = _tensor(bias)
    return layer


def _lstm(*directions: Lstm, padding_flag: bool = False) -> nn.LSTM:
    """One layer. With `padding_flag`, one more input shuts the cell's gates wherever it is set.

    That masks padding exactly on PyTorch's fused kernel, which takes no packed sequences and
    trains several times faster than the one that does.
    """
    inputs, size = directions[0].input.kernel.shape[0], directions[0].recurrent.shape[0]
    lstm = nn.LSTM(inputs + padding_flag, size, bidirectional=len(directions) > 1)
    hold = torch.tensor([-40.0, 40, 0, 0]).repeat_interleave(size)[:, None]
    for layer, (ih, hh, bias, second_bias) in zip(directions, lstm.all_weights, strict=True):
        ih.data.copy_(torch.cat([_tensor(layer.input.kernel).T, *[hold] * padding_flag], 1))
        hh.data.copy_(_tensor(layer.recurrent).T)
        bias.data.copy_(_tensor(layer.input.bias))
        second_bias.data.zero_()
    return lstm


class TorchSeq2Seq(nn.Module):
    def __init__(self, source: Seq2Seq, settings: TrainingSettings) -> None:
        super().__init__()
        self.drop_input = nn.Dropout(settings.input_dropout)
        self.drop_output = nn.Dropout(settings.output_dropout)
        self.embedding = nn.Embedding.from_pretrained(_tensor(source.embedding), freeze=False)
        self.drop_layer = nn.Dropout(settings.layer_dropout)
        pairs = zip(source.forward, source.backward, strict=True)
        self.encoder = nn.ModuleList(_lstm(*pair, padding_flag=True) for pair in pairs)
        self.decoder = nn.ModuleList(map(_lstm, source.decoder))
        self.bridge = nn.Identity() if source.bridge is None else _linear(source.bridge.kernel)
        self.attention = _linear(source.attention.kernel)
        self.from_context = _linear(source.from_context.kernel)
        self.from_query = _linear(source.from_query.kernel)
        self.projection = _linear(source.projection.kernel, source.projection.bias)
        self.output = _linear(source.output_table.T, source.output_bias)
        if source.output is None:
            self.output.weight = self.embedding.weight

    def encode(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """Contexts [B, S] to outputs [B, S, 2H], and the decoder's state [2, layers, B, H]."""
        values, padding, states = self.embedding(contexts.T), (contexts.T == PAD)[..., None], []
        last = (contexts != PAD).sum(1) - 1, torch.arange(len(contexts))
        for depth, layer in enumerate(self.encoder):
            values = (self.drop_layer if depth else self.drop_input)(values)
            values, (hidden, cell) = layer(torch.cat([values, padding], -1))
            final = values[last][:, : layer.hidden_size] + hidden[1]
            states.append(self.bridge(torch.stack([final, cell.sum(0)])))
        return values.transpose(0, 1), torch.stack(states, 1)

    def loss(self, batch: Batch) -> Tensor:
        """The loss per token, with no padding in the output layer or past the longest row."""
        contexts, inputs = (torch.tensor(x[:, (x != PAD).any(0)]) for x in batch[:2])
        rows, positions, targets = (torch.tensor(x[batch.targets != PAD]).long() for x in batch[2:])
        (encoded, state), values = self.encode(contexts), self.embedding(inputs.T)
        for depth, layer in enumerate(self.decoder):
            values = (self.drop_layer if depth else self.drop_input)(values)
            values, _ = layer(values, tuple(state[:, depth : depth + 1]))
        queries = values.transpose(0, 1)
        scores = (queries @ self.attention.weight) @ encoded.mT
        attended = scores.masked_fill((contexts == PAD)[:, None], -1e30).softmax(-1) @ encoded
        mixed = self.from_context(attended[rows, positions]) + self.from_query(
            queries[rows, positions]
        )
        logits = self.output(self.projection(self.drop_output(mixed.tanh())))
        return functional.cross_entropy(logits, targets)


class TunedLinear:
    """A linear layer for inference, on whichever of PyTorch's kernels is fastest for the rows."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        columns = weight.T.contiguous()
        offset = torch.zeros(len(weight)) if bias is None else bias
        self.kernels = [
            lambda x: functional.linear(x, weight, bias),
            lambda x: torch.addmm(offset, x, columns),
        ]
        if torch.backends.mkldnn.is_available():
            onednn = torch.ops.mkldnn
            packed = onednn._reorder_linear_weight(weight, 75)
            self.kernels.append(lambda x: onednn._linear_pointwise(x, packed, bias, "none", [], ""))
        self.fastest = cache(self._fastest)

    def _fastest(self, shape: torch.Size) -> object:
        x = torch.ones(shape)
        return min(self.kernels, key=lambda f: min(seconds(lambda: f(x)) for _ in range(4)))

    def __call__(self, x: Tensor) -> Tensor:
        return self.fastest(x.shape)(x)


class TorchStepper:
    """Decoding steps for B contexts of R rows each, which share their context's memory."""

    def __init__(self, model: TorchSeq2Seq) -> None:
        self.model = model.eval().requires_grad_(False)
        weights = (layer.all_weights[0] for layer in model.decoder)
        self.layers = [TunedLinear(torch.cat([ih, hh], 1), bias) for ih, hh, bias, _ in weights]
        self.from_query, self.projection, self.output = (
            TunedLinear(layer.weight, layer.bias)
            for layer in (model.from_query, model.projection, model.output)
        )

    def start(self, contexts: Tensor, rows: int) -> tuple[tuple[Tensor, ...], Tensor]:
        """The memory, and the state [2, layers, B × R, H]."""
        encoded, state = self.model.encode(contexts)
        mask = torch.where(contexts == PAD, -1e30, 0)[:, None]
        memory = self.model.attention(encoded).mT, self.model.from_context(encoded), mask
        return memory, state.repeat_interleave(rows, dim=2)

    def step(self, memory: tuple[Tensor, ...], state: Tensor, tokens: Tensor) -> Tensor:
        """Log-probabilities [B × R, V]. The state is updated in place."""
        keys, values, mask = memory
        query = self.model.embedding(tokens)
        for layer, hidden, cell in zip(self.layers, *state, strict=True):
            admit, forget, proposal, emit = layer(torch.cat([query, hidden], 1)).chunk(4, 1)
            cell.mul_(forget.sigmoid()).addcmul_(admit.sigmoid(), proposal.tanh())
            query = torch.mul(emit.sigmoid(), cell.tanh(), out=hidden)
        weights = torch.baddbmm(mask, query.view(len(keys), -1, query.shape[1]), keys).softmax(-1)
        attended = ((weights @ values).flatten(0, 1) + self.from_query(query)).tanh_()
        logits = self.output(self.projection(attended))
        return torch.log_softmax(logits, -1, out=logits)
