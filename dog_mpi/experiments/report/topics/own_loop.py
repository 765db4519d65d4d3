"""What the page says of runs of a user's own loop, whose data and scores dog_mpi never sees."""

from collections.abc import Iterator

from dog_mpi.config.keys import KEYS, is_changed
from dog_mpi.experiments.report.answer import method_names
from dog_mpi.experiments.report.samples import (
    began_alike,
    counted_equally_many,
    scored_equally_late,
    scored_in_same_rounds,
)
from dog_mpi.experiments.report.study import Study
from dog_mpi.results.curves import LEARNING_MEASURES
from dog_mpi.results.reading import Result

ALWAYS_SHOWN = ("seed", "topology.name", "algorithm.name")
NEVER_SHOWN = ("data.", "loss.", "checkpoint.")


def disclosures(study: Study) -> Iterator[str]:
    if not study.is_own_loop:
        return
    yield "Your own loop chose the data, and recorded any losses and scores."
    if len(study.runs) > 1:
        yield (
            "The report assumes that the runs of one setting and seed had the same data, batches and schedule of the "
            "learning rate, and were scored in the same way. It cannot check that."
        )


def warnings(study: Study) -> Iterator[str]:
    if not study.is_own_loop:
        return
    if broken := [group for group in study.groups if not all(map(_is_finite, group.runs))]:
        names = "; ".join(method_names(study, broken))
        yield f"These methods recorded a loss or score that is not finite, which the comparisons leave out: {names}."
    if len(study.settings) > 1 and len(study.groups) > 1:
        yield "Runs are compared only within a setting: with the same module, nodes, rounds, liars and network."
    settings = [setting.runs for setting in study.settings]
    if not all(map(counted_equally_many, settings)):
        yield (
            "Some runs of one setting and seed recorded different numbers of samples, as another batch size gives, so "
            "they are not compared."
        )
    if not all(scored_equally_late(runs, measure) for runs in settings for measure in LEARNING_MEASURES.values()):
        yield "Some runs of one setting took their last held-out scores in different rounds, so those are not compared."
    if study.target and not all(scored_in_same_rounds(runs, study.target.measure) for runs in settings):
        yield "Some runs of one setting scored in different rounds, so none of those is named the first at the target."
    if any(len({run.summary["optimizer"] for run in runs}) > 1 for runs in settings):
        yield "The methods' optimizers differ, so a difference between two methods may come from that."
    if not all(map(began_alike, settings)):
        yield (
            "Some runs of one setting and seed began with different parameters, so a difference may come from that. "
            "Call torch.manual_seed before you build the module, and give decentralize the same `seed`."
        )


def keys_given(run: Result) -> str:
    """In place of its config.yaml, whose keys for the data, the model and the loss mean nothing."""
    keys = {
        name: key.value_in(run.config)
        for name, key in KEYS.items()
        if name in ALWAYS_SHOWN or (is_changed(run.config, name) and not name.startswith(NEVER_SHOWN))
    }
    facts = {name: run.summary[name] for name in ("model", "parameters", "optimizer")}
    return "".join(f"{name}: {value}\n" for name, value in (facts | keys).items())


def _is_finite(run: Result) -> bool:
    """A summary holds null for what was recorded and is not finite."""
    test = run.summary["test"] or {}
    scores = [score for whose in test.values() if isinstance(whose, dict) for score in whose.values()]
    return None not in scores and not (run.summary["samples"] and run.summary["average_loss"] is None)
