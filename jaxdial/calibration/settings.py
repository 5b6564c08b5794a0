"""The methods of calibration. Naming them imports neither JAX nor pandas."""

from typing import Literal, get_args

Method = Literal["paper", "fitted", "ordinal"]
METHODS = get_args(Method)
