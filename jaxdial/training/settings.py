"""Everything that decides a training run, and the two presets."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field

from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.support.settings import Checked, Count, Fraction, Size, Steps


class TrainingSettings(Checked):
    """How the weights are learned. The defaults are the paper's."""

    max_vocabulary: int = Field(
        default=1_000_000, ge=16, description="Keep at most this many tokens, the most frequent."
    )
    max_reply: Size = Field(
        default=255, description="Reply tokens trained on; validation uses all."
    )
    batch_size: Size = Field(default=64, description="Replies per step.")
    learning_rate: float = Field(default=1e-3, gt=0, description="Adam's peak learning rate.")
    warmup_steps: Steps = Field(default=0, description="Steps over which the rate rises from 0.")
    decay_steps: Steps = Field(
        default=0, description="Steps of cosine decay to 2% of the rate, after warm-up; 0 is none."
    )
    weight_decay: float = Field(default=0.0, ge=0, description="AdamW's decoupled weight decay.")
    clip_norm: float = Field(default=0.1, gt=0, description="Largest gradient norm.")
    input_dropout: Fraction = Field(default=0.1, description="Dropout on the embedded inputs.")
    layer_dropout: Fraction = Field(default=0.5, description="Dropout between LSTM layers.")
    output_dropout: Fraction = Field(
        default=0.0, description="Dropout before the output projection."
    )
    average_decay: Fraction = Field(
        default=0.0, description="Validate and keep a moving average of the weights; 0 is off."
    )
    valid_fraction: float = Field(
        default=0.05, gt=0, lt=1, description="Episodes set aside when there is no validation data."
    )
    store_float16: bool = Field(default=False, description="Halve the size of model.safetensors.")
    seed: Steps = Field(default=0, description="Seeds the weights, batch order, dropout and split.")


class Limits(Checked):
    """When to save and when to stop. These leave the weights at each step as they are."""

    max_steps: Count | None = Field(default=None, description="Stop after this many steps in all.")
    max_epochs: Count | None = Field(
        default=None, description="Stop after this many epochs in all."
    )
    patience: Count = Field(
        default=12, description="Stop after this many epochs with no better loss."
    )
    checkpoint_every: Count | None = Field(
        default=None, description="Steps between checkpoints; one epoch, or 50 if that is more."
    )


@dataclass(frozen=True)
class Settings:
    """All settings of a run. No two parts have a field of the same name."""

    model: ModelSettings
    training: TrainingSettings
    limits: Limits

    def changed(self, flags: dict[str, Any]) -> Self:
        """A checked copy with the values of `flags`, each in the part that has that field."""
        return replace(self, **{name: part.changed(flags) for name, part in vars(self).items()})

    def as_flags(self) -> dict[str, Any]:
        """Every setting's value by name."""
        return self.model.model_dump() | self.training.model_dump() | self.limits.model_dump()


PAPER = Settings(ModelSettings(), TrainingSettings(), Limits())
SMALL = PAPER.changed(
    {
        "embedding_size": 256,
        "encoder_size": 128,
        "decoder_size": 320,
        "layers": 1,
        "tie_output": True,
        "max_context": 96,
        "max_vocabulary": 8448,
        "max_reply": 23,
        "learning_rate": 3e-3,
        "warmup_steps": 100,
        "decay_steps": 7_800,
        "weight_decay": 0.1,
        "clip_norm": 1.0,
        "input_dropout": 0.15,
        "output_dropout": 0.2,
        "average_decay": 0.998,
        "max_steps": 7_900,
    }
)
PRESETS = {"paper": PAPER, "small": SMALL}
