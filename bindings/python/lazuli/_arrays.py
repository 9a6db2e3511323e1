"""The slow paths of the conversions in _core, for which NumPy has the rules."""
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int8": "i8", "uint8": "u8", "int32": "i32",
          "int64": "i64", "bool": "bool"}


def dtype_name(dtype: Any) -> str:
    """Lazuli's name for one of NumPy's types."""
    name = np.dtype(dtype).name
    if name not in _NAMES:
        raise TypeError(f"there is no type {dtype}; the types are {', '.join(_NAMES.values())}")
    return _NAMES[name]


def as_plain_array(values: Any) -> NDArray[Any]:
    """The values in memory that the library can read: row-major, aligned, and of one of its types."""
    array = np.from_dlpack(values) if hasattr(values, "__dlpack__") and not hasattr(values, "__array__") else np.asarray(values)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32, order="C")
    if array.dtype.name in _NAMES:
        return np.require(array, array.dtype.name, ["C_CONTIGUOUS", "ALIGNED"])
    if array.dtype.kind not in "iu":
        raise TypeError(f"expected an array of real numbers, not of {array.dtype}")
    if array.size and array.max() > np.iinfo(np.int64).max:
        raise ValueError(f"{array.max()} does not fit in an i64")
    return array.astype(np.int64, order="C")
