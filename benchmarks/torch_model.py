"""The encoder-decoder in PyTorch, on `torch.nn.LSTM` (cuDNN on a GPU), with jaxdial's weights."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.device import torch_device
from benchmarks.measuring import seconds
from jaxdial.conversation.text import PAD
from jaxdial.models.lstm.network import Seq2Seq
from jaxdial.models.lstm.recurrent import Lstm
from jaxdial.models.lstm.text import Batch
from jaxdial.training.settings import TrainingSettings


def _tensor(parameter: object) -> Tensor:
    return torch.tensor(np.asarray(parameter[...]), device=torch_device())


def _trimmed(tokens: np.ndarray) -> Tensor:
    """Tokens [B, S] without the columns that hold only padding."""
    return _tensor(tokens[:, (tokens != PAD).any(0)])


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
    if padding_flag:
        inputs += 1
    lstm = nn.LSTM(inputs, size, bidirectional=len(directions) > 1, device=torch_device())
    # The flag's weights shut the input gate and open the forget gate.
    hold = _tensor(np.float32([-40, 40, 0, 0])).repeat_interleave(size)[:, None]
    for layer, weights in zip(directions, lstm.all_weights, strict=True):
        from_input, from_hidden, bias, second_bias = weights
        kernel = _tensor(layer.input.kernel).T
        from_input.data.copy_(torch.cat([kernel, hold], 1) if padding_flag else kernel)
        from_hidden.data.copy_(_tensor(layer.recurrent).T)
        bias.data.copy_(_tensor(layer.input.bias))
        second_bias.data.zero_()
    return lstm


class TorchSeq2Seq(nn.Module):
    """A copy of the network `source`, with the dropout rates of `settings`."""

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
        values = self.embedding(contexts.T)
        padding = (contexts.T == PAD)[..., None]
        states = []
        last = (contexts != PAD).sum(1) - 1, torch.arange(len(contexts), device=contexts.device)
        for depth, layer in enumerate(self.encoder):
            values = (self.drop_layer if depth else self.drop_input)(values)
            values, (hidden, cell) = layer(torch.cat([values, padding], -1))
            final = values[last][:, : layer.hidden_size] + hidden[1]
            states.append(self.bridge(torch.stack([final, cell.sum(0)])))
        return values.transpose(0, 1), torch.stack(states, 1)

    def loss(self, batch: Batch) -> Tensor:
        """The loss per token, with no padding in the output layer or past the longest row."""
        contexts, inputs = _trimmed(batch.contexts), _trimmed(batch.inputs)
        real = batch.targets != PAD
        rows = _tensor(batch.rows[real]).long()
        positions = _tensor(batch.positions[real]).long()
        targets = _tensor(batch.targets[real]).long()
        encoded, state = self.encode(contexts)
        values = self.embedding(inputs.T)
        for depth, layer in enumerate(self.decoder):
            values = (self.drop_layer if depth else self.drop_input)(values)
            values, _ = layer(values, tuple(state[:, depth : depth + 1]))
        queries = values.transpose(0, 1)
        scores = (queries @ self.attention.weight) @ encoded.mT
        attended = scores.masked_fill((contexts == PAD)[:, None], -1e30).softmax(-1) @ encoded
        attended, queries = attended[rows, positions], queries[rows, positions]
        mixed = self.from_context(attended) + self.from_query(queries)
        logits = self.output(self.projection(self.drop_output(mixed.tanh())))
        return functional.cross_entropy(logits, targets)


class TunedLinear:
    """A linear layer for inference, on whichever of PyTorch's kernels is fastest for the rows."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        columns = weight.T.contiguous()
        offset = weight.new_zeros(len(weight)) if bias is None else bias
        self.kernels = [
            lambda x: functional.linear(x, weight, bias),
            lambda x: torch.addmm(offset, x, columns),
        ]
        if weight.is_cpu and torch.backends.mkldnn.is_available():
            onednn = torch.ops.mkldnn
            packed = onednn._reorder_linear_weight(weight, 75)
            self.kernels.append(lambda x: onednn._linear_pointwise(x, packed, bias, "none", [], ""))
        self.fastest = cache(self._fastest)

    def _fastest(self, shape: torch.Size) -> object:
        x = torch.ones(shape, device=torch_device())

        def cost(kernel: Callable[[Tensor], Tensor]) -> float:
            return min(seconds(lambda: kernel(x)) for _ in range(4))

        return min(self.kernels, key=cost)

    def __call__(self, x: Tensor) -> Tensor:
        return self.fastest(x.shape)(x)


class TorchStepper:
    """Decoding steps for B contexts of R rows each, which share their context's memory."""

    def __init__(self, model: TorchSeq2Seq) -> None:
        self.model = model.eval().requires_grad_(False)
        self.layers = [
            TunedLinear(torch.cat([layer.weight_ih_l0, layer.weight_hh_l0], 1), layer.bias_ih_l0)
            for layer in model.decoder
        ]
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
            gates = layer(torch.cat([query, hidden], 1))
            input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, 1)
            cell.mul_(forget_gate.sigmoid()).addcmul_(input_gate.sigmoid(), cell_gate.tanh())
            query = torch.mul(output_gate.sigmoid(), cell.tanh(), out=hidden)
        weights = torch.baddbmm(mask, query.view(len(keys), -1, query.shape[1]), keys).softmax(-1)
        attended = ((weights @ values).flatten(0, 1) + self.from_query(query)).tanh_()
        logits = self.output(self.projection(attended))
        return torch.log_softmax(logits, -1, out=logits)
