"""A PyTorch module as a family of models. Nothing else in the package imports PyTorch."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import blake2b
from itertools import accumulate, pairwise, starmap

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues
from dog_mpi.learning.models.network import TRIAL_ROWS, Network, Pullback
from dog_mpi.support.files import digest
from dog_mpi.support.plugins import explaining

CPU = torch.device("cpu")


@contextmanager
def keyed_randomness(key: tuple[int, ...], device: torch.device = CPU) -> Iterator[None]:
    """Within it, PyTorch's random numbers follow from the key. Afterwards the program's own go on as if untouched."""
    seed = int.from_bytes(blake2b(repr(key).encode(), digest_size=7).digest())
    if device.type == "cpu":  # The general way takes as long as a small network's round.
        state = torch.default_generator.get_state()
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            torch.default_generator.set_state(state)
    else:
        with torch.random.fork_rng([device], device_type=device.type):
            torch.manual_seed(seed)
            yield


class TorchModule(Network):
    """One module serves all hosted nodes. Before each pass it is given the node's parameters and buffers.

    Its trainable parameters are views of one flat tensor, in the order of `module.parameters()`.
    """

    def __init__(self, module: nn.Module, name: str, features: int, outputs: int, seed: int) -> None:
        """It takes `module` for its own."""
        super().__init__(features, outputs)
        self._module, self._name = module, name
        kinds = {(one.dtype, one.device) for one in module.parameters() if one.requires_grad}
        if len(kinds) != 1 or not next(iter(kinds))[0].is_floating_point:
            found = " and ".join(sorted(f"{dtype} on {device}" for dtype, device in kinds)) or "none"
            raise InputError(f"{name} needs trainable parameters of one real type on one device, but has {found}")
        ((self._dtype, self._device),) = kinds
        self._is_training: bool | None = None
        self._frozen_layers = list(filter(_is_frozen_for_evaluation, module.modules()))
        if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
            with self._trial(TRIAL_ROWS), torch.no_grad():
                self._call(np.zeros((TRIAL_ROWS, features)), False, (seed,))
        self._trainable = [one for one in module.parameters() if one.requires_grad]
        self._frozen = [one for one in module.parameters() if not one.requires_grad]
        _check_tensors(module, name)
        layers = dict(module.named_modules())
        self._buffer_places = [
            (layers[path.rpartition(".")[0]], path.rpartition(".")[2], one.shape)
            for path, one in module.named_buffers()
        ]
        self._flat = torch.cat([one.detach().reshape(-1) for one in self._trainable])
        self._spans = _spans(self._trainable)
        for parameter, span in zip(self._trainable, self._spans, strict=True):
            parameter.data, parameter.grad = self._flat[span].view(parameter.shape), None
        self.parameters, self.layout = len(self._flat), self._layout()
        self.working_bytes = 2 * self._flat.nbytes  # With the gradient.
        parameters, buffers = (_joined(own).astype(float) for own in ([self._flat], self._buffers()))
        self.initial = InitialValues(parameters, buffers, _joined(self._frozen))
        self._try_training()
        self._try_evaluation()
        self.statistics = self._find_statistics()

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def _layout(self) -> str:
        module = self._module
        tensors = [(tuple(one.shape), one.requires_grad) for one in (*module.parameters(), *module.buffers())]
        layers = [type(one).__name__ for one in module.modules()]
        return f"{layers[0]} with layers of the checksum {digest([layers, tensors, self.features])[:8]}"

    def _trial(self, rows: int) -> AbstractContextManager[None]:
        return explaining(f"{self._name}, given zeros of the shape ({rows}, {self.features}),")

    def _try_training(self) -> None:
        """So that a faulty module fails before the first round, and to see what it needs."""
        self.needs_two_rows, (model, buffers, _) = False, self.initial
        known = dict(self._module.named_buffers())
        with self._trial(TRIAL_ROWS):
            scores, pullback = self.forward(model, np.zeros((TRIAL_ROWS, self.features)), used := buffers.copy(), ())
            pullback(np.zeros_like(scores), np.empty(self.parameters))
        if late := dict(self._module.named_buffers()).keys() - known.keys():
            raise InputError(
                f"{self._name} makes its buffer {min(late)!r} as it runs; for each node to have one, use __init__"
            )
        self.updates_buffers = not np.array_equal(used, buffers, equal_nan=True)
        try:
            self.forward(model, np.zeros((1, self.features)), buffers.copy(), ())
        except Exception:  # As from batch normalisation, to which one value has no deviation.
            self.needs_two_rows = True

    def _find_statistics(self) -> Array:
        """The buffers of real numbers in which other rows leave other values. A counter is none."""
        after = [self.initial.buffers.copy() for _ in range(2)]
        if self.updates_buffers:
            zeros = np.zeros((TRIAL_ROWS, self.features))
            for rows, buffers in zip((zeros, zeros + np.arange(TRIAL_ROWS)[:, None] % 2), after, strict=True):
                with self._trial(TRIAL_ROWS):
                    self.forward(self.trial_model(), rows, buffers, ())
        tensors, is_statistic = list(map(_as_real, self._buffers())), np.zeros(len(after[0]), dtype=bool)
        for tensor, span in zip(tensors, _spans(tensors), strict=True):
            differs = not np.array_equal(after[0][span], after[1][span], equal_nan=True)
            is_statistic[span] = differs and tensor.is_floating_point()
        return np.flatnonzero(is_statistic)

    def _try_evaluation(self) -> None:
        """Also finds a last sigmoid or softmax, and dropout that stays on. PyTorch itself lets both pass."""
        row = np.zeros((1, self.features))
        with self._trial(1):
            self.predict(self.initial.parameters, row, self.initial.buffers)
            with keyed_randomness(()), torch.enable_grad():
                state = torch.get_rng_state()
                self.gives_probabilities = _last_operation(self._module(self._tensor(row))) in ("Sigmoid", "Softmax")
                is_random = not torch.equal(torch.get_rng_state(), state)
        if is_random:
            self.notes = (
                f"{self._name} draws random numbers in evaluation mode, so its held-out scores and predictions are "
                "noisy; if it calls functional.dropout, pass training=self.training",
            )

    def begin_with(self, values: InitialValues) -> None:
        super().begin_with(values)
        _fill(self._frozen, values.frozen)

    def forward(self, model: Array, rows: Array, buffers: Array, key: tuple[int, ...]) -> tuple[Array, Pullback]:
        self._load(model, buffers)
        with torch.enable_grad():
            scores = self._call(rows, len(rows) > 1 or not self.needs_two_rows, key)
        if self._buffer_places:
            self._read_buffers(buffers)

        def pullback(slopes: Array, gradient: Array) -> None:
            parts = torch.autograd.grad(scores, self._trainable, self._tensor(slopes), allow_unused=True)
            for part, span in zip(parts, self._spans, strict=True):
                gradient[span] = 0 if part is None else _as_array(part).ravel()

        return _as_array(scores), pullback

    def predict(self, model: Array, rows: Array, buffers: Array) -> Array:
        self._load(model, buffers)
        with torch.no_grad():
            return _as_array(self._call(rows, False, ()))

    def module(self, model: Array, buffers: Array) -> nn.Module:
        self._load(model, buffers)
        module = copy.deepcopy(self._module).eval()
        for parameter in module.parameters():
            parameter.data = parameter.data.clone()  # Some formats refuse tensors that share their memory.
        return module

    def _tensor(self, values: Array) -> Tensor:
        """Always a copy: a module may write into its input, and PyTorch's sums depend on where a tensor begins."""
        return torch.tensor(values, dtype=self._dtype, device=self._device)

    def _load(self, model: Array, buffers: Array) -> None:
        self._flat.copy_(torch.from_numpy(model))
        if self._buffer_places:
            _fill(self._buffers(), buffers)

    def _buffers(self) -> list[Tensor]:
        """Asked for each time, since a layer may replace its buffer instead of writing into it."""
        return [getattr(layer, name) for layer, name, _ in self._buffer_places]

    def _read_buffers(self, out: Array) -> None:
        buffers = self._buffers()
        for buffer, (_, name, shape) in zip(buffers, self._buffer_places, strict=True):
            if buffer.shape != shape:
                raise InputError(f"{self._name} changed the shape of its buffer {name!r}, which a node cannot keep")
        out[:] = _joined(buffers)

    def _call(self, rows: Array, is_training: bool, key: tuple[int, ...]) -> Tensor:
        if is_training != self._is_training:
            self._module.train(is_training)
            for layer in self._frozen_layers:
                layer.eval()
            self._is_training = is_training
        with keyed_randomness(key, self._device):
            scores = self._module(self._tensor(rows))
        shape = len(rows), self.outputs
        if isinstance(scores, Tensor) and scores.shape == shape:
            return scores
        if isinstance(scores, Tensor) and _without_ones(scores.shape) == _without_ones(shape):
            return scores.reshape(shape)
        found = f"the shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        advice = "; the loss takes one score for a sample, and loss.name=softmax one for each class" * (shape[1] == 1)
        raise InputError(
            f"{self._name} must turn features of the shape {rows.shape} into scores of the shape {shape}, "
            f"but gave {found}{advice}"
        )


def _is_frozen_for_evaluation(layer: nn.Module) -> bool:
    """As a pretrained part often is. Training mode would let its batch normalisation drift."""
    learns = [one.requires_grad for one in layer.parameters()]
    return not layer.training and bool(learns) and not any(learns)


def _last_operation(scores: Tensor) -> str:
    """Autograd's name for the operation that made the scores. Changes of shape do not count."""
    node = scores.grad_fn
    while node and node.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice")):
        node = node.next_functions[0][0]
    return node.name().partition("Backward")[0] if node else ""


def _check_tensors(module: nn.Module, name: str) -> None:
    """They must survive a stay in a flat array of float64."""
    for path, one in (*module.named_parameters(), *module.named_buffers()):
        is_dense = one.layout == torch.strided and not one.is_quantized
        if not is_dense or (one.dtype == torch.int64 and not torch.equal(one.double().long(), one)):
            kind = "has whole numbers beyond 2^53" if is_dense else "is sparse or quantised"
            raise InputError(f"the tensor {path!r} of {name} {kind}; if it never changes, make it a plain attribute")


def _without_ones(shape: Iterable[int]) -> list[int]:
    return [length for length in shape if length != 1]


def _joined(tensors: list[Tensor]) -> Array:
    """As a flat array of float32 where that holds them exactly, and otherwise of float64."""
    tensors = list(map(_as_real, tensors))
    is_short = all(one.is_floating_point() and one.itemsize <= 4 for one in tensors)
    parts = [one.detach().to(CPU, torch.float32 if is_short else torch.float64).reshape(-1) for one in tensors]
    return torch.cat(parts).numpy() if parts else np.empty(0)


def _as_real(tensor: Tensor) -> Tensor:
    """A view, in which a complex number is two real ones."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _as_array(tensor: Tensor) -> Array:
    """Without a copy, where NumPy can read the tensor."""
    is_plain = tensor.dtype != torch.bfloat16 and not tensor.is_sparse
    return (tensor if is_plain else tensor.to_dense().double()).numpy(force=True)


def _spans(tensors: list[Tensor]) -> list[slice]:
    """Where each lies in a flat vector of all."""
    return list(starmap(slice, pairwise(accumulate((one.numel() for one in tensors), initial=0))))


def _fill(tensors: list[Tensor], values: Array) -> None:
    tensors = [_as_real(one.detach()) for one in tensors]
    for tensor, span in zip(tensors, _spans(tensors), strict=True):
        tensor.copy_(torch.from_numpy(values[span]).view(tensor.shape))
