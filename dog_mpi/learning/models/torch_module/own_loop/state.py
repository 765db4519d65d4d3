"""A node's state in the form that `torch.save` writes and `torch.load(weights_only=True)` reads."""

from typing import Any

import numpy as np
import torch


def as_tensors(value: Any) -> Any:
    """A copy, with a tensor for each array of numbers in these nested dictionaries."""
    if isinstance(value, dict):
        return {name: as_tensors(one) for name, one in value.items()}
    if isinstance(value, np.ndarray):
        return str(value) if value.dtype.kind == "U" else torch.from_numpy(value.copy())
    return value


def as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: as_arrays(one) for name, one in value.items()}
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value
