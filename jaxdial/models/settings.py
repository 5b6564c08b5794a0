"""The precisions that a model can run in. Naming them imports no JAX."""

from typing import Literal, get_args

Precision = Literal["float32", "bfloat16", "int8"]
PRECISIONS = get_args(Precision)
