"""What the page says of runs of a user's own loop, whose data and scores dog_mpi never sees."""

from collections.abc import Iterator

from dog_mpi.config.keys import KEYS, is_changed
from dog_mpi.experiments.report.answer import method_names
from dog_mpi.experiments.report.samples import counted_equally_many, scored_equally_late
from dog_mpi.experiments.report.study import Study
from dog_mpi.results.curves import LEARNING_MEASURES
from dog_mpi.results.reading import Result

ALWAYS_SHOWN = ("seed", "topology.name", "algorithm.name")
SET_BY_DECENTRALIZE = ("data.", "loss.")


def disclosures(study: Study) -> Iterator[str]:
    if not study.is_own_loop:
        return
    yield "Your own loop chose the data, and recorded any losses and scores."
    if len(study.runs) > 1:
        yield (
            "The report assumes that the runs of one setting and seed had the same data and initial parameters, and "
            "were scored in the same way. It cannot check that."
        )


def warnings(study: Study) -> Iterator[str]:
    if not study.is_own_loop:
        return
    if broken := [group for group in study.groups if not all(map(_is_finite, group.runs))]:
        names = "; ".join(method_names(study, broken))
        yield f"These methods recorded a loss or score that is not finite, which the comparisons leave out: {names}."
    settings = [setting.runs for setting in study.settings]
    if not all(map(counted_equally_many, settings)):
        yield "Some runs of one setting and seed recorded different numbers of samples, so they are not compared."
    if not all(scored_equally_late(runs, measure) for runs in settings for measure in LEARNING_MEASURES.values()):
        yield "Some runs of one setting took their last held-out scores in different rounds, so those are not compared."


def keys_given(run: Result) -> str:
    """In place of its config.yaml, whose keys for the data, the model and the loss mean nothing."""
    keys = {
        name: key.value_in(run.config)
        for name, key in KEYS.items()
        if name in ALWAYS_SHOWN or (is_changed(run.config, name) and not name.startswith(SET_BY_DECENTRALIZE))
    }
    facts = {name: run.summary[name] for name in ("model", "parameters", "optimizer")}
    return "".join(f"{name}: {value}\n" for name, value in (facts | keys).items())


def _is_finite(run: Result) -> bool:
    """A summary holds null for what was recorded and is not finite."""
    test = run.summary["test"] or {}
    scores = [score for whose in test.values() if isinstance(whose, dict) for score in whose.values()]
    return None not in scores and not (run.summary["samples"] and run.summary["average_loss"] is None)
