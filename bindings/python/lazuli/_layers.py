"""As in C++, `conv2d(x, weights)` is an operation, and `conv2d("name", x, 32, 3)` a layer that makes its own weights."""
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, overload

from ._core import TensorRef

Layer = ParamSpec("Layer")
Operation = ParamSpec("Operation")


class OperationOrLayer(Protocol[Operation, Layer]):
    @overload
    def __call__(self, *args: Operation.args, **kwargs: Operation.kwargs) -> TensorRef: ...
    @overload
    def __call__(self, *args: Layer.args, **kwargs: Layer.kwargs) -> TensorRef: ...


def or_layer(layer: Callable[Layer, TensorRef]) -> Callable[[Callable[Operation, TensorRef]], OperationOrLayer[Operation, Layer]]:
    """Has an operation call `layer` instead if it is given a name."""
    def decorate(operation: Callable[Operation, TensorRef]) -> OperationOrLayer[Operation, Layer]:
        @functools.wraps(operation)
        def either(*args: Any, **kwargs: Any) -> TensorRef:
            has_name = "name" in kwargs or (args and isinstance(args[0], str))
            return layer(*args, **kwargs) if has_name else operation(*args, **kwargs)

        either.__doc__ = f"{operation.__doc__}\nWith a name first: {layer.__doc__}"
        return either
    return decorate
