"""Whether two runs saw the same samples, and scored them by the same loss."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

import numpy as np

from dog_mpi.config.keys import Trait, significant
from dog_mpi.config.schema.data import Data
from dog_mpi.results import read_identity
from dog_mpi.results.curves import Measure, curve
from dog_mpi.results.reading import Result

ATTACK_KEYS = ("liars.attack", "liars.scale", "liars.options")


def setting_of(run: Result) -> dict[str, object]:
    """The keys that, with the seed and the data's content, decide a run's samples and how they are scored."""
    keys = significant(run.config, Trait.SETTING) | {"rounds": run.summary["rounds"]}
    left_out = ("data.path", "data.test", *(() if run.config.liars.nodes else ATTACK_KEYS))
    return {name: value for name, value in keys.items() if name not in left_out}


def attack_of(run: Result) -> dict[str, object]:
    return {name: value for name, value in setting_of(run).items() if name in ATTACK_KEYS}


def has_talked(run: Result) -> bool:
    return bool(run.summary["communication"]["model_messages"])


def has_judged(run: Result) -> bool:
    """Whether its results say whom its nodes trusted."""
    return bool(run.summary.get("trust")) and has_talked(run)


def met_same_liars(runs: Mapping[Result, Collection[str]]) -> bool:
    """Each run comes with its tuned keys. A search over the same keys is one attack, whatever values it found.

    The attack is nothing to a run that sends nothing, but who lies decides whose samples are scored.
    """
    attacks = {repr(_attack_as_given(run, tuned)) for run, tuned in runs.items() if has_talked(run)}
    return len(attacks) <= 1 and len({tuple(run.config.liars.nodes) for run in runs}) <= 1


def _attack_as_given(run: Result, tuned: Collection[str]) -> list[tuple[str, object]]:
    if not (liars := run.config.liars).nodes:
        return []
    options = {f"liars.options.{name}": value for name, value in liars.options.items()}
    keys = {"liars.attack": liars.attack, "liars.scale": liars.scale, **options}
    return sorted((name, None if name in tuned else value) for name, value in keys.items())


def is_model_key(name: str) -> bool:
    return name.startswith("model.") or name == "data.intercept"


def sample_keys(run: Result) -> dict[str, object]:
    keys = {name: value for name, value in setting_of(run).items() if name not in ATTACK_KEYS}
    return {name: value for name, value in keys.items() if not (is_model_key(name) or name.startswith("network."))}


def loss_of(run: Result) -> dict[str, object]:
    return {name: value for name, value in setting_of(run).items() if name.startswith(("loss.", "scoring"))}


def code_of(run: Result, part: str) -> object:
    """A digest of the user's own code for a part of the run, such as its model."""
    return (read_identity(run.folder).get("code") or {}).get(part)


def contents(runs: list[Result]) -> list[object]:
    """For each run, a digest of its data's content. Those of one call can be compared with each other.

    Unless all runs have recorded one of the samples that they played, it is that of their files.
    """
    if all("fingerprint" in run.summary["data"] for run in runs):
        return [run.summary["data"]["fingerprint"] for run in runs]
    return [read_identity(run.folder).get("data", run.config.data.path) for run in runs]


def is_content_unknown(run: Result) -> bool:
    return run.config.data.source == "python" and not run.config.data.replayable


def counted_equally_many(runs: Iterable[Result]) -> bool:
    """All that a user's own loop shows of its samples is their number, and that only if it records a loss."""
    return _one_for_each_seed(
        (run, run.summary["samples"]) for run in runs if run.is_own_loop and run.summary["samples"]
    )


def began_alike(runs: Iterable[Result]) -> bool:
    """For runs of the user's own loops: whether those of each seed had the same initial parameters."""
    return _one_for_each_seed((run, run.summary["data"]["start"]) for run in runs)


def _one_for_each_seed(values: Iterable[tuple[Result, Hashable]]) -> bool:
    found = {(run.config.seed, value) for run, value in values}
    return len(found) == len({seed for seed, _ in found})


def same_samples(first: Result, second: Result) -> bool:
    ours, theirs = contents([first, second])
    if not counted_equally_many([first, second]):
        return False
    is_same = first.config.seed == second.config.seed and ours == theirs and sample_keys(first) == sample_keys(second)
    if is_same and first.config.shields_samples != second.config.shields_samples:  # One may leave out small sites.
        return np.array_equal(np.isnan(first.nodes["average_loss"]), np.isnan(second.nodes["average_loss"]))
    return is_same


def scored_equally_late(runs: Iterable[Result], measure: Measure) -> bool:
    """Whether the runs of each seed last scored in the same round. The engine always scores its final models."""
    return _one_for_each_seed((run, own[-1]) for run, own in _scoring_rounds(runs, measure))


def scored_in_same_rounds(runs: Iterable[Result], measure: Measure) -> bool:
    """A loop that scores more often sees sooner that it has reached a target."""
    return _one_for_each_seed(_scoring_rounds(runs, measure))


def _scoring_rounds(runs: Iterable[Result], measure: Measure) -> Iterator[tuple[Result, tuple[int, ...]]]:
    """Of the user's own loops that recorded this held-out score."""
    for run in runs:
        if run.is_own_loop and measure.is_held_out and (known := np.isfinite(curve(run.rounds, measure))).any():
            yield run, tuple(run.rounds["round"][known].tolist())


def same_held_out_rows(first: Result, second: Result) -> bool:
    """For runs of one setting. Files without a checksum, as sites' own are, go by their path and their length."""
    ours, theirs = first.summary["test"], second.summary.get("test")
    if not (ours and theirs):
        return False
    if ours.get("fingerprint") and theirs.get("fingerprint"):
        return ours["fingerprint"] == theirs["fingerprint"]
    paths = first.config.data.test, second.config.data.test
    return paths[0] == paths[1] and (paths[0] is None or ours["rows"] == theirs["rows"])


def samples_may_vary_with_seed(data: Data) -> bool:
    return content_may_vary_with_seed(data) or data.passes > 1 or bool(data.validation)


def content_may_vary_with_seed(data: Data) -> bool:
    """Whether the seed may change what `contents` gives."""
    if data.source in ("file", "shards"):
        return data.source == "file" and data.split not in ("round-robin", "column")
    return True
