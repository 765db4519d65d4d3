"""How well each node predicted its own samples before learning from them, in memory that does not grow with them."""

import math
from typing import Self

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.engine.recorders.base import Chunk, Recorder, ratio
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.kernels import count_classes, count_scores
from dog_mpi.kernels.definitions.counting import SCORE_BINS
from dog_mpi.learning.losses import kernel_name
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.support.memory import require_memory

AUC_NODES = 2000  # With more, the AUC is measured only on request: it takes 43 kB for each node.
EXACT_SCORES = 512  # Up to this many samples of each class, the AUC is exact.
ZERO_MODEL = "zero_model_loss"


class Metrics(Recorder):
    """Subclasses keep their running values in `arrays`, each with a row for each node."""

    def __init__(self, run: Run, arrays: dict[str, Array]) -> None:
        super().__init__(run)
        self.loss, self.arrays = run.loss, arrays
        self._names: list[str] = []
        self._is_whole = True

    def columns(self) -> Columns:
        raise NotImplementedError

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes.update(prefixed("metrics.", self.arrays if self._is_whole else {}))

    def restore(self, snapshot: Snapshot) -> None:
        saved = under("metrics.", snapshot.nodes)
        self._is_whole = bool(saved) or not snapshot.round
        for name, array in saved.items():
            self.arrays[name][:] = array

    def node_values(self) -> Columns:
        with np.errstate(all="ignore"):
            columns = {name: self.run.covered.blanked(column) for name, column in self.columns().items()}
        self._names = list(columns)
        return columns if self._is_whole else {name: column * math.nan for name, column in columns.items()}

    def findings(self, values: Columns) -> Findings:
        columns = {name: values[name] for name in self._names}
        means = {name: float(np.nanmean(own)) if np.isfinite(own).any() else None for name, own in columns.items()}
        zero_model = float(np.nansum(values[ZERO_MODEL] * values["samples"]))
        is_told, notes = ~np.isnan(values["total_loss"]), []
        total, samples = float(values["total_loss"][is_told].sum()), max(values["samples"][is_told].sum(), 1)
        if not self._is_whole:
            notes.append("the checkpoint came from a release that kept no metrics for each node, so those are blank")
        elif total > zero_model + 1e-9 * abs(zero_model):
            lies = self.run.hint_at_liars and f"{self.run.hint_at_liars}; if it did, "
            notes.append(
                f"the average loss, {total / samples:.4g}, is worse than the {zero_model / samples:.4g} of the zero "
                f"model, which never learns; {lies}{self._advice(total / samples, zero_model / samples)}"
            )
        return Findings({"mean_of_nodes": means}, nodes=columns, notes=notes)

    def _advice(self, average: float, zero_model: float) -> str:
        """For a run whose average loss is above that of not learning at all."""
        config, start = self.run.config, self.run.family.start()
        penalty, excess, slight = config.loss.l2 / 2 * float(start @ start), average - zero_model, zero_model / 10
        if start.any() and not self.run.earlier:
            if penalty > max(excess, slight):
                return f"the penalty of the first parameters is {penalty:.4g}, so lower loss.l2 from {config.loss.l2:g}"
            if excess < slight:
                return "the model did not start at 0, so it may only need more rounds or another step.size"
        if self.run.loop.chosen.kind.uses_step:
            allows_auto = not self.run.privacy.mechanism and self.run.family.is_convex
            auto = ", or use algorithm.name=auto, which needs no step" * allows_auto
            return f"lower step.size from {self.run.steps.size:g}{auto}"
        return "see whether the features say anything about the label"


class ClassMetrics(Metrics):
    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return None if run.dataset.labels.kind == "numbers" else cls(run)

    def __init__(self, run: Run) -> None:
        config, labels, hosted = run.config, run.dataset.labels, len(run.hosting.nodes)
        with_auc = config.nodes <= AUC_NODES if config.output.auc is None else config.output.auc
        self._outputs, self._classes = labels.outputs, max(labels.outputs, 2)
        self._positive = 1 if labels.outputs == 1 else labels.positive
        arrays: dict[str, Array] = {"classes": np.zeros((hosted, 3, self._classes), dtype=np.int64)}
        if with_auc and self._classes == 2:
            require_memory(hosted * (8 * SCORE_BINS + 16 * EXACT_SCORES), "the AUC", "set output.auc=false")
            arrays["bins"] = np.zeros((hosted, 2, SCORE_BINS), dtype=np.uint32)
            arrays["earliest"] = np.zeros((hosted, 2, EXACT_SCORES))
            arrays["seen"] = np.zeros((hosted, 2), dtype=np.int64)
        super().__init__(run, arrays)
        self._is_built_in = kernel_name(run.loss) is not None

    def after(self, chunk: Chunk) -> None:
        arrays, labels, counts, scores = self.arrays, chunk.samples.labels, chunk.samples.counts, chunk.scores
        count_classes(arrays["classes"], labels, scores if self._is_built_in else self._votes(scores), counts)
        if "bins" in arrays:
            margins = scores if self._outputs == 1 else scores[..., 1:] - scores[..., :1]
            count_scores(arrays["bins"], arrays["earliest"], arrays["seen"], labels, margins, counts)

    def _votes(self, scores: Array) -> Array:
        """Scores that give a user's loss's own predictions under the built-in rule."""
        predictions = self.loss.predict(scores)[..., None]
        return np.asarray(
            predictions > 0 if self._outputs == 1 else predictions == np.arange(self._outputs), dtype=float
        )

    def columns(self) -> Columns:
        """Where a measure is undefined, they follow scikit-learn: a class that never occurs is left out."""
        truths, guesses, hits = self.arrays["classes"].transpose(1, 0, 2)
        samples = np.where(truths.any(axis=1), truths.sum(axis=1), math.nan)
        f1s = 2 * hits / np.maximum(truths + guesses, 1)
        if self._classes == 2:
            columns = {"auc": self._auc(), "f1": f1s[:, self._positive] + 0 * samples}
        else:
            columns = {"macro_f1": f1s.sum(axis=1) / (truths + guesses > 0).sum(axis=1)}
        targets = np.arange(self._classes, dtype=float) if self._outputs > 1 else np.array([-1.0, 1.0])
        at_zero = self.loss.value(np.zeros((1, self._classes, self._outputs)), targets[None])[0]
        return columns | {
            "balanced_accuracy": (hits / np.maximum(truths, 1)).sum(axis=1) / (truths > 0).sum(axis=1),
            "baseline_accuracy": truths.max(axis=1) / samples,
            ZERO_MODEL: (truths * at_zero).sum(axis=1) / samples,
        }

    def _auc(self) -> Array:
        """The share of pairs of a positive and a negative sample that the scores put in order; a tie counts a half."""
        auc = np.full(len(self.arrays["classes"]), math.nan)
        for node, seen in enumerate(self.arrays.get("seen", [])):
            if seen.max() <= EXACT_SCORES:
                negatives, positives = (
                    np.sort(own[:count]) for own, count in zip(self.arrays["earliest"][node], seen, strict=True)
                )
                ordered = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")) / 2
            else:
                negatives, positives = self.arrays["bins"][node].astype(float)
                ordered = positives @ (negatives.cumsum() - negatives / 2)
            auc[node] = ordered / seen.prod(dtype=float)
        return auc


class NumberMetrics(Metrics):
    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run) if run.dataset.labels.kind == "numbers" else None

    def __init__(self, run: Run) -> None:
        super().__init__(run, {"sums": np.zeros((len(run.hosting.nodes), 6))})

    def after(self, chunk: Chunk) -> None:
        labels, counts, node_sums = chunk.samples.labels, chunk.samples.counts, chunk.samples.node_sums
        samples, mean, spread, absolute, squared, at_zero = self.arrays["sums"].T
        errors = self.loss.predict(chunk.scores) - labels
        absolute += node_sums(np.abs(errors))
        squared += node_sums(errors * errors)
        at_zero += node_sums(self.loss.value(np.zeros_like(chunk.scores), labels))
        # Chan's update of the labels' mean and summed squared deviations, in which nothing cancels.
        own_mean, share = node_sums(labels) / np.maximum(counts, 1), counts / np.maximum(samples + counts, 1)
        own_spread = node_sums((labels - chunk.samples.for_each_sample(own_mean)) ** 2)
        spread += own_spread + (own_mean - mean) ** 2 * samples * share
        mean += (own_mean - mean) * share
        samples += counts

    def columns(self) -> Columns:
        samples, mean, spread, absolute, squared, at_zero = self.arrays["sums"].T
        return {
            "mean_absolute_error": absolute / samples,
            "r2": 1 - ratio(squared, spread),
            "baseline_mean_absolute_error": self._distances_from(mean) / samples,
            "baseline_mean_squared_error": spread / samples,
            ZERO_MODEL: at_zero / samples,
        }

    def _distances_from(self, means: Array) -> Array:
        """This needs a second pass over the samples, which a stream that can only be read in order is spared."""
        stream, totals, first = self.run.dataset.stream, np.zeros(len(means)), 0
        if not stream.can_skip:
            return totals + math.nan
        for tiles in stream.groups(self.run.done, 1):
            for _, tile in tiles:
                rows = slice(first, first + len(tile.counts))
                totals[rows] += (np.abs(tile.labels - means[rows, None]) * tile.real).sum(axis=1)
            first = rows.stop
        return totals
