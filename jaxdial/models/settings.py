"""Settings that depend on the model. Naming them imports no JAX."""

from typing import Literal, get_args

Precision = Literal["float32", "bfloat16", "int8"]
PRECISIONS = get_args(Precision)

# What a strategy that is given by name takes for a chat model: room to finish a long answer, and
# no blocking, since n-grams rightly recur in numbers and code.
CHAT_DEFAULTS = {"max_length": 512, "no_repeat_ngram_size": 0}
# Such a default length is never less than this, and takes no more than this from the prompt.
SHORT_REPLY = 40
