"""A finished or stopped run, read back from its folder. Needs no MPI."""

import csv
import math
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import Array, under
from dog_mpi.config import Config
from dog_mpi.config.paths import code_name
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.rows.tables import scaled_features
from dog_mpi.errors import DivergedError, InputError, listing
from dog_mpi.learning.losses import make_loss
from dog_mpi.learning.models import make_family
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.models.plugin import is_built
from dog_mpi.results import history
from dog_mpi.results.curves import MEASURES, NEEDS_NETWORK, X_AXES, chosen, curve
from dog_mpi.results.initial_values import read_finished_values, refuse_other_scores
from dog_mpi.results.preparation import read_preparation
from dog_mpi.support.plugins import is_instance, register

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

TEXT_COLUMNS = ("host", "purpose", "within_host", "id", "site")
TABLES = {name.removesuffix(".csv"): name for name in results.FILES if name.endswith(".csv")}


def load(folder: str | Path, model: object = None, *, allow_changed_code: bool = False) -> "Result":
    """`model` is for a run whose builder, class or module was in memory, or whose file has moved: give it again.

    For a run of `decentralize`, it is a module like the one that was trained.
    Code that no longer computes what it did in the run may predict only with `allow_changed_code`.
    """
    return Result(Path(folder).expanduser(), model, allow_changed_code)


def summary_value(summary: dict[str, Any], path: str) -> Any:
    """The value under a dotted path; None if the run did not record it."""
    *sections, key = path.split(".")
    for section in sections:
        summary = summary.get(section) or {}
    return summary.get(key)


class Result:
    """Tables are dictionaries of columns, or DataFrames through `frame`. Each file is read when first needed."""

    def __init__(self, folder: Path, model: object = None, allow_changed_code: bool = False) -> None:
        self.folder, self._model, self._allow_changed_code = folder, model, allow_changed_code
        self.summary = results.read_summary(folder)
        self.is_own_loop = results.is_own_loop(self.summary)
        self.average_loss: float = math.nan if self.summary["average_loss"] is None else self.summary["average_loss"]

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {self.summary['status']}, average loss {self.average_loss:.6g}>"

    @cached_property
    def config(self) -> Config:
        from dog_mpi.config.load import stored_config

        return stored_config(self.folder / results.CONFIG)

    def table(self, name: str) -> dict[str, Array]:
        with (self.folder / name).open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        return {title: _column(title, [row[place] for row in rows]) for place, title in enumerate(header)}

    def frame(self, name: str = "rounds") -> "DataFrame":
        """One of the tables rounds, nodes, ranks, traffic, edges and trust. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.table(TABLES[chosen(name.removesuffix(".csv"), TABLES, "the table")]))

    def plot(
        self,
        measure: str = "loss",
        x: str = "rounds",
        *,
        window: int | None = None,
        ax: "Axes | None" = None,
        **line: Any,
    ) -> "Axes":
        """Draws a measure on `ax`, or on pyplot's current axes. Further keywords go to Matplotlib's `plot`.

        With `window`, each point covers only that many rounds before it. Against bytes, a run that sent nothing is a
        level line at its last value.
        """
        what, along = MEASURES[chosen(measure, MEASURES, "the measure")], X_AXES[chosen(x, X_AXES, "the x axis")]
        if window is not None and window < 1:
            raise InputError(f"window must be at least 1, not {window}")
        values = curve(self.rounds, what, window)
        if not (known := np.isfinite(values)).any():
            raise InputError(f"this run did not record its {what.title}, which needs {what.needs_in(self.is_own_loop)}")
        if along.column not in self.rounds:
            raise InputError(f"this run has no simulated time, {NEEDS_NETWORK}")
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.gca()
        line.setdefault("label", self.summary["algorithm"].rpartition(":")[2])
        places, values = self.rounds[along.column][known], values[known]
        if not places.any():  # A line of the colour cycle, from edge to edge, which leaves the x limits alone.
            (level,) = ax.plot([], [], **line)
            level.set(data=([0, 1], values[[-1, -1]]), transform=ax.get_yaxis_transform())
            ax.update_datalim([(1, values[-1])], updatex=False)
        else:
            if len(values) == 1:
                line.setdefault("marker", "o")
            ax.plot(places, values, **line)
        ax.set(xlabel=along.title, ylabel=what.axis_title(window))
        return ax

    @cached_property
    def rounds(self) -> dict[str, Array]:
        return self.table(results.ROUNDS)

    @cached_property
    def nodes(self) -> dict[str, Array]:
        return self.table(results.NODES)

    @cached_property
    def ranks(self) -> dict[str, Array]:
        return self.table(results.RANKS)

    @cached_property
    def traffic(self) -> dict[str, Array]:
        return self.table(results.TRAFFIC)

    @cached_property
    def models(self) -> Array:
        """The final models, (nodes, parameters), for scaled features. With several classes, class by class."""
        return self._final("models", self._no_models())

    @cached_property
    def buffers(self) -> Array:
        """The final buffers of a PyTorch module, (nodes, values). Other models have no values."""
        with np.load(self.folder / results.MODELS / "rank-0.npz") as saved:
            buffers = np.empty((self.summary["nodes"], saved["buffers"].shape[1] if "buffers" in saved else 0))
        return self._final("buffers", buffers) if buffers.size else buffers

    def _final(self, name: str, rows: Array) -> Array:
        for rank in range(self.summary["ranks"]):
            with np.load(self.folder / results.MODELS / f"rank-{rank}.npz") as saved:
                rows[saved["nodes"]] = saved[name]
        return rows

    def _model_of(self, node: int | None) -> tuple[Array, Array]:
        """The parameters and buffers of one node, or their means over the honest nodes."""
        chosen = self._nodes_in(node)
        return self.models[chosen].mean(axis=0), self.buffers[chosen].mean(axis=0)

    def _nodes_in(self, node: int | None) -> Array | slice:
        if node is None:
            return self.nodes["liar"] == 0 if self.summary["liars"] else slice(None)
        return slice(known := self._known(node), known + 1)

    def _known(self, node: int) -> int:
        """With data.sites, a node is asked for by its site, just as {node} stands for that."""
        if sites := self.config.data.sites:
            if str(node) in sites:
                return sites.index(str(node))
            if any(site.isdecimal() for site in sites):
                raise InputError(f"there is no site {node!r}; give one of data.sites, which are {listing(sites)}")
        if node not in range(self.summary["nodes"]):
            raise InputError(f"there is no node {node!r}; they count from 0 to {self.summary['nodes'] - 1}")
        return int(node)

    def module(self, node: int | None = None) -> Any:
        """A new `torch.nn.Module` in evaluation mode, with one node's model or the mean one.

        That of the engine takes `scaled` rows. That of your own loop is a copy of the `model` given to `load`.
        """
        return self._own_module(node) if self.is_own_loop else self.family.module(*self._model_of(node))

    def _own_module(self, node: int | None) -> Any:
        given: Any = self._model
        if not is_instance(given, "torch.nn", "Module"):
            raise InputError(
                f"{self.folder} is a run of your own loop, and holds no code; build the torch.nn.Module as your "
                "script did, and call dog_mpi.load(folder, model=that_module).module()"
            )
        from dog_mpi.learning.models.torch_module.own_loop.layout import restored

        chosen = self._nodes_in(node)
        parameters, buffers = self.models[chosen].mean(axis=0), self.buffers[chosen]
        return restored(given, parameters, buffers, self.summary["model"], self.summary["data"]["frozen"])

    @cached_property
    def history(self) -> dict[int, Array]:
        """The models after every `output.models_every`-th round."""
        kept: dict[int, Array] = defaultdict(self._no_models)
        for round, nodes, models in history.read(self.folder):
            kept[round][nodes] = models
        return dict(sorted(kept.items()))

    def _no_models(self) -> Array:
        return np.full((self.summary["nodes"], self.summary["parameters"]), math.nan)

    @cached_property
    def _preparation(self) -> Preparation:
        if self.is_own_loop:
            raise InputError(
                f"{self.folder} is a run of your own loop, so dog_mpi does not know its features or labels; "
                "dog_mpi.load(folder, model=your_module).module() gives the trained module, which you can call yourself"
            )
        return read_preparation(self.folder, self.summary)

    def _scaling_of(self, node: int | None) -> Scaling:
        shared = self._preparation.scaling
        if node is None and self._preparation.is_per_node:
            raise InputError("each node of this run has its own scaling, and the mean model has none; give node=")
        if node is None or not (self._preparation.is_per_node or self._preparation.has_own_units):
            return shared
        return Scaling(shared.intercept, **self._node_scalings).of(self._known(node))

    @cached_property
    def _node_scalings(self) -> dict[str, Array]:
        with np.load(self.folder / results.MODELS / "rank-0.npz") as saved:
            first = under(results.NODE_SCALING, saved)
        return {
            name: self._final(results.NODE_SCALING + name, np.empty((self.summary["nodes"], rows.shape[1]), rows.dtype))
            for name, rows in first.items()
        }

    @cached_property
    def family(self) -> ModelFamily:
        """What turns one of `models` and scaled features into scores."""
        config, labels, scaling = self.config, self._preparation.labels, self._preparation.scaling
        if self._model is not None:
            options = {} if is_built(self._model) else config.model.options
            config = replace(config, model=replace(config.model, name=_name_of(self._model), options=options))
        family = make_family(config.model, config.seed, self.summary["features"], labels.outputs, scaling.intercept)
        if values := read_finished_values(self.folder, family):
            family.begin_with(values)
            if not self._allow_changed_code:
                refuse_other_scores(self.folder, family, "call dog_mpi.load(folder, allow_changed_code=True)")
        return family

    @property
    def feature_names(self) -> list[str]:
        """The columns of an array given to `predict`."""
        schema = self._preparation.schema
        return schema.feature_names() if schema else [str(index) for index in range(self.summary["features"])]

    def scores(self, samples: Any, node: int | None = None) -> Array:
        """(rows, outputs) scores of one node's model, or of the mean model, after the run's own scaling.

        `samples` are raw: a table or rows with the file's column names, or a dense or sparse array of `feature_names`.
        """
        model, buffers = self._model_of(node)
        if hasattr(samples, "toarray"):
            rows, size = samples.tocsr(), max(1, (1 << 22) // samples.shape[1])
            return np.vstack(
                [self.scores(rows[at : at + size].toarray(), node) for at in range(0, rows.shape[0], size)]
            )
        return self.family.scores(model, self.scaled(samples, node), buffers)

    def scaled(self, samples: Any, node: int | None = None) -> Array:
        """The rows of features that the models take, or this node's does, for raw samples as in `scores`."""
        schema, scaling = self._preparation.schema, self._scaling_of(node)
        return scaled_features(samples, schema, scaling, self.summary["features"], self.config.data.missing == "zero")

    def predict(self, samples: Any, node: int | None = None) -> Array:
        """Labels as the data spells them, or numbers for regression. See `scores`."""
        if np.isnan(scores := self.scores(samples, node)).any():
            raise DivergedError(f"the model's score for row {np.argwhere(np.isnan(scores))[0, 0]} is not a number")
        return self._preparation.labels.restore(make_loss(self.config.loss).predict(scores))


def _name_of(model: object) -> str:
    return code_name(model) if isinstance(model, str) else register(model)


def unguarded(cell: str) -> str:
    """Text as it was before `write_csv` kept a spreadsheet from running it as a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(("=", "+", "-", "@")) else cell


def _column(title: str, cells: list[str]) -> Array:
    if title in TEXT_COLUMNS:
        return np.array(cells) == "True" if title == "within_host" else np.array(list(map(unguarded, cells)))
    if all(cell.isdecimal() for cell in cells):
        return np.array(cells, dtype=np.int64)
    return np.array([cell or "nan" for cell in cells], dtype=float)
