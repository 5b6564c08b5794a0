"""The sizes of the encoder-decoder."""

from typing import Annotated, Literal

from pydantic import Field

from jaxdial.support.settings import Checked, Size

Layers = Annotated[int, Field(ge=1, le=32)]


class ModelSettings(Checked):
    """The encoder-decoder's shape. The defaults are the paper's."""

    tokenizer: Literal["words", "subwords"] = Field(
        default="words",
        description="The paper's lower-cased words, or learnt subwords.",
    )
    embedding_size: Size = Field(default=300, description="Width of the word embedding.")
    encoder_size: Size = Field(default=512, description="Encoder units per direction.")
    decoder_size: Size = Field(default=512, description="Decoder units.")
    layers: Layers = Field(default=2, description="LSTM layers in the encoder, and in the decoder.")
    tie_output: bool = Field(default=False, description="Use the embedding as the output matrix.")
    max_context: int = Field(
        default=1024, ge=8, le=16_384, description="Context tokens kept; the oldest turns go first."
    )
