"""From the folders of runs and sweeps to studies."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from dog_mpi.config.keys import KEYS, Trait, is_changed, value_of
from dog_mpi.errors import InputError
from dog_mpi.experiments.network_labels import label_of
from dog_mpi.experiments.report.held_out import leading_measure
from dog_mpi.experiments.report.models import fixed_content, model_keys, model_name, seeded_content
from dog_mpi.experiments.report.samples import (
    attack_of,
    code_of,
    content_may_vary_with_seed,
    contents,
    has_talked,
    loss_of,
    same_samples,
    setting_of,
)
from dog_mpi.experiments.report.study import Labels, Study, name_of
from dog_mpi.experiments.report_options import ReportOptions
from dog_mpi.experiments.short_names import short_names
from dog_mpi.experiments.sweep.index import Index, IndexRow, read_index, sweep_folders
from dog_mpi.experiments.sweep.looks import count_looks
from dog_mpi.experiments.sweep.tuning import OF_LIARS
from dog_mpi.results import read_identity
from dog_mpi.results.costs import COSTS, SIZES
from dog_mpi.results.curves import LEARNING_MEASURES, MEASURES, X_AXES
from dog_mpi.results.reading import Result, summary_value
from dog_mpi.results.targets import Target, read_target
from dog_mpi.support.units import counted

METHOD_KEYS = [name for name, key in KEYS.items() if Trait.METHOD in key.traits and Trait.FREE not in key.traits]


def read_studies(folders: list[Path], options: ReportOptions | None = None) -> list[Study]:
    """One for each sweep and one for all single runs, split by loss function. `options` win over a sweep's own."""
    studies: list[Study] = []
    runs, options = [], options or ReportOptions()
    for folder in {folder.resolve(): folder for folder in folders}.values():
        if sweeps := sweep_folders(folder):
            studies += [study for sweep in sweeps for study in _sweep_studies(sweep)]
        else:
            runs.append(Result(folder))
    studies = [study for study in [*studies, *_studies_of_runs(runs, options.asks_for_costs)] if study.settings]
    if not studies:
        raise InputError(f"no run in {folders[0]} has finished")
    for study in studies:
        _choose(study, options)
        _set_costs_apart(study)
    return studies


def _choose(study: Study, options: ReportOptions) -> None:
    """A sweep's own target stays with the measure that it was written for, whatever measure is shown now."""
    if options.target:
        study.options = study.options.overridden_by(options)
    if study.options.target:
        study.target = read_target(study.options.target, study.options.measure, leading_measure(study) or "loss")
    study.options = study.options.overridden_by(options)


def _set_costs_apart(study: Study) -> None:
    options = study.options
    curves, along = [name for name in options.measure if name in MEASURES], [x for x in options.x if x in X_AXES]
    if options.asks_for_costs or study.is_over_ranks:
        study.costs = [name for name in options.measure if name in COSTS] or list(COSTS)
    study.sizes = [x for x in options.x if x in SIZES]
    study.shows_learning = bool(curves or not options.measure)
    study.options = replace(options, measure=curves, x=along)


def _differences(values: Sequence[Labels]) -> list[Labels]:
    """Of each mapping, the keys on which not all agree."""
    names = list({name: None for own in values for name in own})
    varying = [name for name in names if len({repr(own.get(name)) for own in values}) > 1]
    return [{name: own.get(name, KEYS[name].default if name in KEYS else None) for name in varying} for own in values]


def _titled(title: str, loss: Labels) -> str:
    return f"{title}: {', '.join(f'{name} = {value}' for name, value in loss.items())}" if loss else title


def _sweep_studies(folder: Path) -> list[Study]:
    index = read_index(folder)
    finished = {place: Result(folder / row.run) for place, row in enumerate(index.runs) if row.status == "done"}
    # The user asked for a figure along such a key, or for its best value. Pairing still tells its values apart.
    swept = {*(name for space in index.spaces.values() for name in space), *({"loss.l2"} & set(index.axes))}
    losses = [{name: value for name, value in loss_of(run).items() if name not in swept} for run in finished.values()]
    titles = {
        repr(index.runs[place].labels): _titled(index.title, loss)
        for place, loss in zip(finished, _differences(losses), strict=True)
    }
    private = next((run for run in finished.values() if run.summary["privacy"]), None)
    looks = count_looks(private.folder.parent.parent) if private else None
    studies: dict[str, Study] = {}
    compare = None if index.compare == "ranks" else index.compare  # A method learns the same on any ranks.
    for place, row in enumerate(index.runs):
        title = titles.get(repr(row.labels)) or next(iter(titles.values()), index.title)
        if title not in studies:
            tuning = _tuning_sentences(index)
            studies[title] = Study(title, index.report, tuning, looks=looks, ranks_left_out=index.ranks_left_out)
        _add_row(studies[title], row, compare, finished.get(place))
    return list(studies.values())


def _add_row(study: Study, row: IndexRow, compare: str | None, run: Result | None) -> None:
    labels = dict(row.labels)
    method = name_of({compare: labels.pop(compare)}) if compare else row.algorithm
    group = study.group(labels, method)
    group.tuned, group.at_edge, group.candidates = row.tuned, row.at_edge, row.candidates or None
    group.missed_tuning_target = row.missed_target
    if row.status == "diverged":
        group.diverged_seeds.add(row.seed)
    if run:
        group.runs.append(run)
    else:
        group.failures.append(row.status)


def _tuning_sentences(index: Index) -> list[str]:
    lists: dict[str, list[str]] = {}
    for method, space in index.spaces.items():
        for key, values in space.items():
            texts = (f"{value:g}" if isinstance(value, float) else str(value) for value in values)
            # Under a budget, some values are never tried.
            choice = (
                "was chosen from" if index.budget else f"is the {'worst' if key.startswith(OF_LIARS) else 'best'} of"
            )
            lists.setdefault(f"{key} {choice} {', '.join(texts)}", []).append(method)
    sentences = [
        f"For {'; '.join(methods)}, {text}." if any(methods) else f"{text}." for text, methods in lists.items()
    ]
    choosers = {key.startswith(OF_LIARS) for space in index.spaces.values() for key in space}
    measure = MEASURES[index.measure]
    if True in choosers:
        tries = f"up to {counted(index.budget, 'candidate')}" if index.budget else "all candidates"
        against = "each candidate of each method" if False in choosers else "each method"
        sentences.append(
            f"Against {against}, the liars tried {tries}, and took that which did the most harm. "
            "An attack that was not tried may do more."
        )
    if False in choosers:
        if index.budget:
            sentences.append(f"Each method could try up to {counted(index.budget, 'candidate')}.")
        best = f"that with the {'highest' if measure.higher_is_better else 'lowest'} {measure.title}"
        if index.target is not None:
            best = f"that which reaches {Target(measure, index.target)} soonest, and among equals {best} at the end"
        sentences.append(f"The best is {best}.")
    ways = dict.fromkeys(row.tuned_on for row in index.runs if row.tuned_on)
    return sentences + [f"Tuning used {way}." for way in ways]


def _studies_of_runs(runs: list[Result], is_timed: bool) -> Iterator[Study]:
    """The order of the runs does not matter."""
    runs = sorted(runs, key=lambda run: (run.summary["algorithm"], run.summary["step_size"] or 0, run.folder.resolve()))
    of_engine, of_own_loops = ([run for run in runs if run.is_own_loop == is_own] for is_own in (False, True))
    by_loss: dict[str, list[Result]] = {": your own loop" * bool(of_engine): of_own_loops} if of_own_loops else {}
    for run, loss in zip(of_engine, _differences([loss_of(run) for run in of_engine]), strict=True):
        by_loss.setdefault(_titled("", loss), []).append(run)
    for ending, own in sorted(by_loss.items()):
        title = own[0].folder.resolve().name if len(own) == 1 else f"{len(own)} runs"
        yield _study_of_runs(title + ending, own, is_timed)


def _study_of_runs(title: str, runs: list[Result], is_timed: bool) -> Study:
    """What differs in the data makes the settings; what differs in the learning makes the methods."""
    study = Study(title)
    placed = [(run, setting_of(run) | liars) for run, liars in zip(runs, _liars_of(runs), strict=True)]
    for surroundings in (_networks(runs), _attacks(runs)):
        placed = [(run, own | dict(more)) for run, own in placed for more in _stands_in(run, surroundings)]
    runs = [run for run, _ in placed]
    labels = [
        own | {"data": data, "model.name": model}
        for (_, own), data, model in zip(placed, _data_names(runs), _model_names(runs), strict=True)
    ]
    if is_timed:
        labels = [own | layout for own, layout in zip(labels, _layouts(runs), strict=True)]
    settings, methods = _differences(_with_lengths_joined(runs, labels)), _method_names(runs)
    by_place: dict[str, list[Result]] = {}
    places = [repr([*names, run.config.seed]) for run, *names in zip(runs, settings, methods, strict=True)]
    for run, place in zip(runs, places, strict=True):
        by_place.setdefault(place, []).append(run)
    for run, setting, method, place in zip(runs, settings, methods, places, strict=True):
        # Equal keys with other results, as after a plugin or a graph's file was edited, are not repeats of one method.
        is_repeat = all(other is run or _same_results(run, other) for other in by_place[place])
        study.group(setting, method if is_repeat else f"{method} ({run.folder})").runs.append(run)
    return study


def _same_results(first: Result, second: Result) -> bool:
    """A user's own loop may record only held-out scores, or nothing."""
    if not first.is_own_loop:
        return math.isclose(first.average_loss, second.average_loss)
    paths = [measure.in_summary or "" for measure in LEARNING_MEASURES.values()]
    pairs = ([summary_value(run.summary, path) for run in (first, second)] for path in paths)
    return all(ours is theirs if None in (ours, theirs) else math.isclose(ours, theirs) for ours, theirs in pairs)


def _layouts(runs: list[Result]) -> list[dict[str, object]]:
    """The ranks change a run's costs, and nothing else. Nodes that follow from the ranks are no axis of their own."""
    is_weak = len({run.summary["nodes"] / run.summary["ranks"] for run in runs}) == 1
    return [{"ranks": run.summary["ranks"]} | ({"nodes": None} if is_weak else {}) for run in runs]


def _stands_in(run: Result, surroundings: dict[Result, Labels]) -> list[Labels]:
    """Learning alone needs no network or attack, so without one it stands beside the other runs in each of theirs."""
    if has_talked(run) or any(own for other, own in surroundings.items() if not has_talked(other)):
        return [surroundings[run]]
    theirs = {repr(own): own for other, own in surroundings.items() if has_talked(other) and same_samples(run, other)}
    return list(theirs.values()) or [surroundings[run]]


def _liars_of(runs: list[Result]) -> list[dict[str, object]]:
    names = short_names("liars.nodes", [run.config.liars.nodes for run in runs])
    return [
        {"liars.nodes": name} | ({} if run.config.liars.nodes else {"liars.attack": "no attack"})
        for run, name in zip(runs, names, strict=True)
    ]


def _attacks(runs: list[Result]) -> dict[Result, Labels]:
    """An attack whose code changed between the runs gets a name for each version."""
    names = short_names("liars.attack", [run.config.liars.attack for run in runs])
    keys = [[name, bool(run.config.liars.nodes)] for run, name in zip(runs, names, strict=True)]
    names = _with_versions(runs, names, keys, [code_of(run, "attack") for run in runs])
    return {
        run: {key: name if key == "liars.attack" else value for key, value in attack_of(run).items()}
        for run, name in zip(runs, names, strict=True)
    }


def _networks(runs: list[Result]) -> dict[Result, Labels]:
    paths = [run.config.network.path or "" for run in runs]
    files = _with_versions(runs, paths, paths, [read_identity(run.folder).get("network") for run in runs])
    return {run: _network_labels(run, file) for run, file in zip(runs, files, strict=True)}


def _network_labels(run: Result, file: str) -> Labels:
    keys = {key: value for key, value in setting_of(run).items() if key.startswith("network.")}
    return {key: file if key == "network.path" else label_of(key, value) for key, value in keys.items()}


def _with_lengths_joined(runs: list[Result], settings: list[dict[str, object]]) -> list[Labels]:
    """Finished runs whose number of rounds differs only by their seed, as under a Dirichlet split, share a setting."""
    asked = [
        repr([own | {"rounds": _extent(run)}, run.summary["status"] == "done" or run.folder])
        for run, own in zip(runs, settings, strict=True)
    ]
    lengths: dict[str, set[tuple[int, int]]] = {}
    for key, run in zip(asked, runs, strict=True):
        lengths.setdefault(key, set()).add((run.summary["rounds"], run.config.seed))
    spans = {
        key: {"rounds": f"{min(own)[0]} to {max(own)[0]}"}
        for key, own in lengths.items()
        if min(own)[0] < max(own)[0] and len(own) == len({seed for _, seed in own})
    }
    return [own | spans.get(key, {}) for key, own in zip(asked, settings, strict=True)]


def _extent(run: Result) -> int | None:
    """What such runs have in common. On a file, a run's config holds the rounds that its own split lasts."""
    if run.is_own_loop:
        return run.summary["rounds"]
    data = run.config.data
    test = run.summary["test"] if data.validation else None
    held_out = test["rows"] if test else 0  # Each node rounds its share.
    return run.summary["samples"] + data.passes * held_out if data.source == "file" else run.config.rounds


def _method_names(runs: list[Result]) -> list[str]:
    """By the algorithm, the rule if any run has one, and the keys that differ."""
    rules = short_names("gossip.rule", [run.config.gossip.rule for run in runs])
    names = []
    keys = list(map(_method_keys, runs))
    if all("step.size" in run.config.chosen for run in runs):  # The default is one method, whatever it comes to.
        keys = [{**own, "step.size": None} for own in keys]
    for run, rule, own in zip(runs, rules, _differences(keys), strict=True):
        if run.is_own_loop:  # A default says nothing, unless another run of this algorithm departs from it.
            kin = [other.config for other in runs if other.config.algorithm.name == run.config.algorithm.name]
            own = {key: own[key] for key in own if key not in KEYS or any(is_changed(one, key) for one in kin)}
        named = {"gossip.rule": rule} if set(rules) != {"mean"} else {}
        names.append(name_of(_own_keys(run, {"algorithm.name": run.config.algorithm.name, **own, **named})))
    return names


def _method_keys(run: Result) -> Labels:
    options = {key: value_of(run.config, key) for key in METHOD_KEYS if key.endswith("options")}
    entries = [f"{key}.{name}" for key, own in options.items() for name in own]
    keys = {name: value_of(run.config, name) for name in [*METHOD_KEYS, *entries] if name not in options}
    return keys | {"optimizer": run.summary.get("optimizer")}


def _own_keys(run: Result, keys: Labels) -> dict[str, object]:
    """Those that are set, and that its algorithm and its rule use. A path is cut to its last part."""
    rule, tolerant = run.summary["rule"], KEYS["gossip.tolerate"].only_with
    unused = ["step.size"] * (run.summary["step_size"] is None) + ["gossip.rule"] * (rule is None)
    unused += ["gossip.tolerate"] if tolerant and not tolerant.allows(rule) else []
    used = {name: value for name, value in keys.items() if value is not None and name not in unused}
    return {
        name: Path(value).name if isinstance(value, str) and value.startswith("/") else value
        for name, value in used.items()
    }


def _data_names(runs: list[Result]) -> list[str]:
    """Copies of one file share a name, and a file that changed between the runs gets a name for each version."""
    found = list(zip(runs, contents(runs), strict=True))
    names = [
        min(", ".join(other.config.data.paths) for other, theirs in found if theirs == content) or "generated"
        for _, content in found
    ]
    # Runs with the same key should have seen the same content.
    keys = [
        [name, setting_of(run), content_may_vary_with_seed(run.config.data) and run.config.seed]
        for run, name in zip(runs, names, strict=True)
    ]
    return _with_versions(runs, names, keys, [content for _, content in found])


def _model_names(runs: list[Result]) -> list[str]:
    """A model whose code, start or frozen values changed between the runs gets a name for each version."""
    keys = [[model_name(run), model_keys(run)] for run in runs]
    names = _with_versions(runs, list(map(model_name, runs)), keys, list(map(fixed_content, runs)))
    seeded = [[name, setting_of(run), run.config.seed] for run, name in zip(runs, names, strict=True)]
    return _with_versions(runs, names, seeded, list(map(seeded_content, runs)))


def _with_versions(runs: list[Result], names: list[str], keys: Sequence[object], held: Sequence[object]) -> list[str]:
    """Where runs with one key held different content, their names get a version, counted from the earliest."""
    pairs = list(zip(map(repr, keys), map(repr, held), strict=True))
    versions: dict[str, dict[str, int]] = {}
    for _, (key, content) in sorted(zip(runs, pairs, strict=True), key=lambda one: _began(one[0])):
        own = versions.setdefault(key, {})
        own.setdefault(content, len(own) + 1)
    return [
        f"{name} (version {versions[key][content]})" if len(versions[key]) > 1 else name
        for name, (key, content) in zip(names, pairs, strict=True)
    ]


def _began(run: Result) -> str:
    return run.summary["provenance"]["began"]
