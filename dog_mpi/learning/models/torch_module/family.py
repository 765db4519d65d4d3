"""A PyTorch module as a family of models."""

import torch
from torch import Tensor, nn

from dog_mpi.arrays import FLOAT64, Array, Shape
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues, Training
from dog_mpi.learning.models.neural import NeuralFamily, Pullback
from dog_mpi.learning.models.torch_module.attributes import held_by, is_within
from dog_mpi.learning.models.torch_module.copying import copy_of
from dog_mpi.learning.models.torch_module.gpu import device_tolerance, rehearsing
from dog_mpi.learning.models.torch_module.randomness import Key
from dog_mpi.learning.models.torch_module.runner import Pass, Runner
from dog_mpi.learning.models.torch_module.tensors import as_array
from dog_mpi.learning.models.torch_module.trials import Habits, Trials
from dog_mpi.support.files import digest

# For each loss of logits, the last operations whose results it would misread. A softmax undoes a LogSoftmax.
PROBABILITIES = {"logistic": ("Sigmoid", "Softmax", "LogSigmoid", "LogSoftmax"), "softmax": ("Sigmoid", "Softmax")}


class TorchModule(NeuralFamily):
    """One module serves all hosted nodes. Before each pass it is given the node's parameters and buffers."""

    def __init__(
        self, module: nn.Module, name: str, features: int, outputs: int, seed: int, ties: dict[str, str]
    ) -> None:
        """It takes `module` for its own. `ties` are those of the module that the user gave."""
        super().__init__(features, outputs)
        self._runner = runner = Runner(module, name, features, outputs, seed)
        self._tensors, self.initial = runner.tensors, runner.tensors.values()
        self.parameters, self.layout = len(self.initial.parameters), _layout(module, features)
        self.row_type = runner.tensors.row_type
        with rehearsing(runner.device):
            trials = Trials(runner, features, self.initial, self.trial_model())
            self.habits, self._check = trials.habits(), trials.check
            self.statistics, self.variances = trials.statistics()
        self._plain_row = trials.plain_rows[:1]
        self._check.end_trials()
        self.device_tolerance = device_tolerance(runner.dtype, runner.device)
        # The older `spectral_norm` keeps a view of its parameter, but every pass replaces that.
        ties = {path: parameter for path, parameter in ties.items() if not is_within(path, trials.rewritten)}
        self.doubt = _doubt_about_ties(ties, name) or trials.doubt
        self.changed_parameter = self.habits.changed_parameter
        if self.habits.mixes_rows:
            self.rows_at_once = 1
        if runner.ids:
            self.id_features = runner.ids.features
        if not (trials.rewritten or self.changed_parameter or _has_users_code(module)):
            self._check.is_on = runner.tensors.is_watched = False
        self.working_bytes = runner.tensors.working_bytes
        if self.habits.is_random_in_evaluation:
            self.notes = (
                f"{name} draws random numbers in evaluation mode, so its held-out scores and predictions are "
                "noisy; if it calls functional.dropout, pass training=self.training",
            )

    @property
    def layer_shapes(self) -> list[Shape]:
        return [tuple(one.shape) for one in self._tensors.trainable.values()]

    def check_training(self, training: Training) -> None:
        habits, name, advice = self.habits, self._runner.name, "use nn.LayerNorm or nn.GroupNorm"
        if training.mechanism and (habits.updates_buffers or habits.needs_two_rows):
            raise InputError(
                f"privacy.epsilon needs each sample's own gradient, but {name} changes its buffers or pools statistics "
                f"of several samples, as batch normalisation does; in its place, {advice}"
            )
        if habits.needs_two_rows and training.batch == 1 and not training.has_ticks:
            raise InputError(
                f"{name} cannot learn from one sample at a time, as with batch normalisation; "
                f"{advice} or, in a run, raise data.batch"
            )
        if training.mechanism:  # In float32, rounding could let a sample move the gradient by more than its clip.
            self.row_type = FLOAT64
        self.doubt = self.doubt or _doubt_about_habits(habits, name, self.outputs, training)
        self.notes += (self.doubt,) * bool(self.doubt)

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def reference_scores(self) -> Array:
        with rehearsing(self._runner.device), self._check.paused():
            return super().reference_scores()

    def begin_with(self, values: InitialValues) -> None:
        super().begin_with(values)
        self._check.begin_with(values)

    def _scores(self, one: Pass) -> Tensor:
        self._check.before(one)
        return self._runner(one)

    def forward(self, model: Array, rows: Array, buffers: Array, key: Key) -> tuple[Array, Pullback]:
        is_training = len(rows) > 1 or not self.habits.needs_two_rows
        scores = self._scores(Pass(model, rows, buffers, is_training, key, needs_gradient=True))
        if buffers.size:
            self._tensors.read_buffers(buffers)
        return as_array(scores), lambda slopes, _: self._tensors.pull_back(scores, self._runner.tensor(slopes))

    def as_left(self, model: Array) -> Array:
        if not (changes := self._tensors.changes(model)):
            return model
        if not self.changed_parameter:
            raise InputError(
                f"{self._runner.name} has begun to change its parameter {min(changes)!r}, which it did not when it "
                "was tried before round 1; make the change from the first call on, or keep a mask in a buffer"
            )
        left = model.copy()
        for places, values in changes.values():
            left[places] = values
        return left

    def predict(self, model: Array, rows: Array, buffers: Array) -> Array:
        return as_array(self._scores(Pass(model, rows, buffers, False)))

    def module(self, model: Array, buffers: Array) -> nn.Module:
        self.predict(model, self._plain_row, buffers)  # `weight_norm` computes its weight in a pass.
        self._tensors.reclaim()
        self._tensors.load(model, buffers)
        module = copy_of(self._runner.module).eval()
        for parameter in module.parameters():
            parameter.data = parameter.data.clone()  # Some formats refuse tensors that share their memory.
        return module


def _has_users_code(module: nn.Module) -> bool:
    """In a layer or a hook. PyTorch's own layers do nothing in a later round that they did not in the trials."""
    code = (*map(type, module.modules()), *(one for _, one in held_by(module) if callable(one)))
    return not all((getattr(one, "__module__", None) or "").startswith("torch.nn.") for one in code)


def _doubt_about_habits(habits: Habits, name: str, outputs: int, training: Training) -> str:
    if habits.last_operation in PROBABILITIES.get(training.loss, ()):
        last = "the logarithm of " * habits.last_operation.startswith("Log") + "a sigmoid or a softmax"
        return f"{name} ends in {last}, but loss.name={training.loss} takes logits; leave that last step out"
    if habits.last_operation.endswith("Softmax") and habits.has_constant_scores and outputs == 1:
        return f"{name} ends in a softmax of its one score, which is always the same; leave that last step out"
    if habits.mixes_rows and (training.batch > 1 or training.has_ticks) and not training.mechanism:
        single_rows = "data.batch=1" + " without data.tick" * training.has_ticks
        return (
            f"in {name}, a row's scores depend on the other rows of its batch even in evaluation mode, so it would "
            f"not predict as it has learnt; give a recurrent or attention layer batch_first=True, or set {single_rows}"
        )
    return ""


def _doubt_about_ties(ties: dict[str, str], name: str) -> str:
    if not ties:
        return ""
    return (
        f"{min(ties)!r} of {name} shares its memory with the parameter {ties[min(ties)]!r}, which it cannot in a "
        "node's model; give both layers the same nn.Parameter, or compute the one from the other in forward"
    )


def _layout(module: nn.Module, features: int) -> str:
    tensors = [(tuple(one.shape), one.requires_grad) for one in (*module.parameters(), *module.buffers())]
    layers = [type(one).__name__ for one in module.modules()]
    return f"{layers[0]} with layers of the checksum {digest([layers, tensors, features])[:8]}"
