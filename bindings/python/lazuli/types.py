"""The names that annotations use."""
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._core import Dim, TensorRef

Operand: TypeAlias = TensorRef | float | np.number[Any]
"""A number takes the type of the tensors beside it."""

Size: TypeAlias = int | str | Dim
"""A string is the name of a free dimension, such as "batch"."""

SizePerAxis: TypeAlias = Size | Sequence[Size]
"""One size stands for all axes."""

DTypeLike: TypeAlias = str | type | np.dtype[Any]
"""Lazuli's names, such as "f32" and "i8", count bits. NumPy's types will do too."""

PathLike: TypeAlias = str | os.PathLike[str]

Data: TypeAlias = Mapping[str, ArrayLike] | PathLike | Sequence[PathLike]
"""An array for each input, or files of arrays, tables or chess positions."""
