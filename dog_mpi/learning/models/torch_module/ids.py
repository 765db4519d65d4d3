"""Features that a module turns into whole numbers, as it does to look tokens up. They must reach it unchanged."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError

CASTS = ("long", "int", "short", "to", "type", "type_as", "as_tensor")
EXPORTS = ("numpy", "__array__", "tolist")
WHOLE_TYPES = (torch.int16, torch.int32, torch.int64)
KEEPING_IDS = ("round", "floor", "ceil", "trunc", "detach")  # They leave an id as it is, but stop its gradient.


class Ids(NamedTuple):
    name: str  # The module's.
    features: Array
    dtype: torch.dtype  # The module's own, in which it is given rows as long as that holds their ids.
    takes_float64: bool

    @property
    def limit(self) -> int:
        """All whole numbers up to it are exact."""
        return int(2 / torch.finfo(self.dtype).eps)

    def dtype_for(self, rows: Array) -> torch.dtype:
        ids = rows[:, self.features]
        if self.dtype == torch.float64 or not np.abs(ids).max(initial=0) > self.limit:
            return self.dtype
        if not self.takes_float64:
            raise InputError(self.rounding)
        return torch.float64

    @property
    def rounding(self) -> str:
        return (
            f"{self.name} takes feature {self.features[0]} as an id, but {self.dtype} rounds ids above {self.limit:,} "
            "together; let it take rows of float64 too, by converting the other features to its own type"
        )


def cast_features(forward: Callable[[Tensor], object], rows: Tensor, has_table: bool) -> Array:
    """Those that a pass turns into whole numbers at the precision of `rows`, at most shifted and not stretched.

    A module that `has_table`, such as an embedding, is taken to do that with those that it hands out of PyTorch.
    """
    finder = _CastFinder(rows.detach().requires_grad_(), has_table)
    with suppress(Exception), finder, torch.enable_grad():  # As from a module that hands its rows to NumPy.
        forward(finder.rows.clone())
    return np.flatnonzero(finder.is_cast)


class _CastFinder(TorchFunctionMode):
    """Autograd tells it which features a tensor was made of."""

    def __init__(self, rows: Tensor, has_table: bool) -> None:
        super().__init__()
        self._has_table = has_table
        self.rows, self.is_cast = rows, np.zeros(rows.shape[1], dtype=bool)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(function, "__name__", "")) in EXPORTS and self._has_table:
            self.is_cast |= self._passed_on(args)  # First, since `numpy` refuses a tensor that has a gradient.
        result = function(*args, **(kwargs or {}))
        if name in KEEPING_IDS and self._passed_on(args).any():
            return args[0]
        if name in CASTS and isinstance(result, Tensor) and result.dtype in WHOLE_TYPES:
            self.is_cast |= self._passed_on(args)
        return result

    def _passed_on(self, args: Any) -> Array:
        """Flags the features that the first argument holds, with the slope 1 and all their digits."""
        given, slopes = args[0] if args else None, None
        if isinstance(given, Tensor) and given.grad_fn and given.itemsize >= self.rows.itemsize:
            (slopes,) = torch.autograd.grad(given, self.rows, torch.ones_like(given), True, allow_unused=True)
        return np.zeros_like(self.is_cast) if slopes is None else (slopes[0] == 1).numpy(force=True)
