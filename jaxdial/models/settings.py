"""Settings that depend on the model. Naming them imports no JAX."""

from typing import Literal, get_args

Precision = Literal["float32", "bfloat16", "int8"]
PRECISIONS = get_args(Precision)

# What a chat model takes where a setting is not given: room to finish a long answer or to give a
# word alone, and no blocking, since n-grams rightly recur in numbers and code.
CHAT_DEFAULTS = {"max_length": 512, "min_length": 1, "no_repeat_ngram_size": 0}
# Such a default length is never less than this, and takes no more than this from the prompt.
SHORT_REPLY = 40
