"""Did talking help, by how much, how surely, and at what cost: in words."""

import math
from collections import Counter
from collections.abc import Iterator

from dog_mpi.config.schema import ModelKeys
from dog_mpi.experiments.report.held_out import share_their_rows
from dog_mpi.experiments.report.phrases import MOST_SENTENCES, first_sentences, joined, opening, tally
from dog_mpi.experiments.report.samples import is_content_unknown
from dog_mpi.experiments.report.statistics import (
    RUINOUS_RATIO,
    Comparison,
    against_best,
    final_estimate,
    model_bytes,
    paired_runs,
    simulated_seconds,
)
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.sweep.tuning import edge_warning
from dog_mpi.results.curves import MEASURES, NEEDS_NETWORK
from dog_mpi.support.units import counted, in_bytes


def findings(study: Study) -> list[Comparison]:
    """Each method against its setting's best baseline, by the average loss."""
    return [found for group in study.contenders() if (found := against_best(group, study.baselines(group)))]


def terms(study: Study, methods: set[str]) -> tuple[str, dict[int, str], str]:
    """The words for the methods that are compared, for each sign of a difference, and for the baseline."""
    subject, words, baseline = "talking", {1: "helped", -1: "hurt", 0: "made no clear difference"}, "learning alone"
    if chosen := study.options.baseline:
        subject = min(methods) if len(methods) == 1 else "the other methods"
        words |= {1: "did better", -1: "did worse"}
        baseline = chosen[0] if len(chosen) == 1 else f"the best of {joined(chosen)}"
    return subject, words, baseline


def headline(study: Study) -> str:
    """By the average loss."""
    found, chosen = findings(study), study.options.baseline
    signs = [finding.sign for finding in found]
    subject, words, baseline = terms(study, {finding.group.method for finding in found})
    if not signs and chosen:
        return f"No run can be compared with {baseline} {_shared_terms(study)}."
    if not signs:
        return f"Whether talking helped cannot be told: {_obstacle(study)}."
    if len(set(signs)) == 1:
        count = "" if len(signs) == 1 else f" in each of {len(signs)} comparisons"
        if chosen:
            return f"Against {baseline}, {subject} {words[signs[0]]}{count}."
        return f"Talking {words[signs[0]]}{count and f'{count} with {baseline}'}."
    verdicts = [words[sign] for sign in signs]
    return f"Of {len(signs)} comparisons with {baseline}, {subject} {tally(verdicts, words.values())}."


def _obstacle(study: Study) -> str:
    """Why no method could be compared with learning alone."""
    if study.is_own_loop:
        return "no run recorded a finite loss or held-out score"
    talking = [group for group in study.groups if group.role != "silent"]
    if not talking:
        return "no finished run sent anything"
    pairs = [(group, alone) for group in talking for alone in group.setting.with_role("silent")]
    if any(not (group.has_loss and alone.has_loss) for group, alone in pairs):
        return "some runs reported no loss"
    return f"no run learnt alone {_shared_terms(study)} as one that talked"


def _shared_terms(study: Study) -> str:
    """What two runs must have in common, as far as it is in doubt."""
    if study.is_own_loop:
        return "with the same model, nodes, seed and number of rounds and of samples"
    is_linear = all(run.config.model == ModelKeys() for run in study.runs)
    return "on the same samples" if is_linear else "on the same samples and with the same model"


def sentences(study: Study) -> list[str]:
    found = findings(study)
    if not found:
        return first_sentences([_lone_sentence(group) for group in study.groups], "results")
    if len(found) > MOST_SENTENCES:
        ranked = sorted(found, key=lambda finding: finding.percent_saved.mean)
        cases = [f"Best case. {_sentence(study, ranked[-1])}", f"Worst case. {_sentence(study, ranked[0])}"]
        return [*_tallies(study, found), *cases]
    return [_sentence(study, finding) for finding in found]


def _tallies(study: Study, found: list[Comparison]) -> list[str]:
    """Among liars, a count over all methods says little, since the question is which of them held up."""
    _, words, _ = terms(study, set(study.methods))
    verdicts = {one.group: words[one.sign] for one in found}
    verdicts |= {group: "diverged" for group in study.outcomes if group.diverged_seeds}
    tallies = []
    for method in study.methods if any(run.config.liars.nodes for run in study.runs) else []:
        if own := [verdict for group, verdict in verdicts.items() if group.method == method]:
            tallies.append(f"Of {counted(len(own), 'setting')}, {method} {tally(own, [*words.values(), 'diverged'])}.")
    return tallies


def _lone_sentence(group: Group) -> str:
    loss, first = final_estimate(group, MEASURES["loss"]), group.runs[0]
    if first.is_own_loop and not loss:
        return f"{opening(group)} sent {in_bytes(model_bytes(group))} in {counted(first.summary['rounds'], 'round')}."
    outcome = f"had an average loss of {loss}" if loss else "reported no loss"
    return f"{opening(group)} {outcome}, and sent {in_bytes(model_bytes(group))}."


def _sentence(study: Study, finding: Comparison) -> str:
    group, baseline, before, saved = finding
    percent = finding.percent_saved
    nodes = counted(group.runs[0].summary["nodes"], "node")
    losses = f"from {before:.4g} to {before - saved.mean:.4g}, for {in_bytes(model_bytes(group))} sent among {nodes}"
    baselines = [] if study.options.baseline else study.baselines(group)
    silent = [one for one in baselines if one.has_loss and paired_runs(group, one)]
    against = f"The baseline is {baseline.method}" + (", the best that sent nothing." if len(silent) > 1 else ".")
    if finding.is_ruined:
        return f"{opening(group)} raised the average loss more than {RUINOUS_RATIO}-fold, {losses}. {against}"
    if percent.margin is None:
        change = f"made no clear difference (no interval from {saved.basis})"
        return f"{opening(group)} {change}: the average loss went {losses}. {against}"
    size = percent.times(saved.sign or -1)
    low, high = size.mean - percent.margin, size.mean + percent.margin
    if saved.sign > 0 and before >= saved.mean:
        high = min(high, 100)  # No more than all of a loss can be saved.
    interval = f"95% interval {low:.3g}% to {high:.3g}%, over {saved.basis}"
    if not saved.sign:
        change = f"made no clear difference: the average loss changed by {size.mean:+.3g}%"
    else:
        change = f"{'lowered' if saved.sign > 0 else 'raised'} the average loss by {size.mean:.3g}%"
    return f"{opening(group)} {change} ({interval}), {losses}. {against}"


def method_names(study: Study, groups: list[Group]) -> list[str]:
    """A method's name stands alone only if all its settings are meant."""
    meant = set(groups)
    partly = {group.method for group in study.groups if group not in meant}
    names = [
        f"{group.method} with {group.setting.name}" if group.method in partly else group.method
        for group in study.groups
        if group in meant
    ]
    return list(dict.fromkeys(names))


def disclosures(study: Study) -> list[str]:
    """What the methods give away, where that is not plain models."""
    senders: dict[str, list[Group]] = {}
    budgets: dict[tuple[float, float], list[Group]] = {}
    scopes: dict[str, None] = {}
    for group in study.groups:
        sent = group.runs[0].summary["sends"]
        if sent not in ("models", "nothing") and group.role != "silent":
            senders.setdefault(sent, []).append(group)
        if all(guarantees := [run.summary["privacy"] or {} for run in group.runs]):
            epsilons = map(study.looks.epsilon, group.runs) if study.looks else (one["epsilon"] for one in guarantees)
            weakest = float(f"{max(epsilons):g}"), max(one["delta"] for one in guarantees)
            budgets.setdefault(weakest, []).append(group)
            for guarantee in guarantees if weakest[0] < math.inf else []:
                scope = f"The guarantee is for {guarantee['unit']}. It holds against {guarantee['against']}."
                scopes[f"{scope} It leaves out {'; '.join(guarantee['leaves_out'])}."] = None
    found = [
        f"These methods send {sent}, not models: {'; '.join(method_names(study, own))}."
        for sent, own in senders.items()
    ]
    found += [
        f"{_guarantee(epsilon, delta)} for: {'; '.join(method_names(study, own))}."
        for (epsilon, delta), own in sorted(budgets.items())
    ]
    several = "It is for one run. Several runs on the same samples, also for tuning, together disclose more."
    if study.looks and study.looks.private_runs > 1:
        several = (
            f"On files and streams, epsilon adds up all {study.looks.private_runs:,} private runs in the sweep's "
            "folder, those for tuning included. Runs elsewhere on the same samples disclose more."
        )
    return [*found, *scopes, *[several] * bool(scopes)]


def _guarantee(epsilon: float, delta: float) -> str:
    if epsilon == math.inf:
        return "Other runs of the sweep sent without noise, so no differential privacy holds"
    return f"Local differential privacy with epsilon = {epsilon:g} and delta = {delta:g} holds"


def warnings(study: Study) -> list[str]:
    found = [
        f"{opening(group)}: the means leave out {len(group.failures):,} of "
        f"{counted(len(group.failures) + len(group.runs), 'run')} "
        f"({', '.join(f'{count:,} {status}' for status, count in sorted(Counter(group.failures).items()))})."
        for group in study.all_groups
        if group.failures
    ]
    found += [f"{opening(group)}: {edge_warning(key)}." for group in study.all_groups for key in group.at_edge]
    found += [
        f"{opening(group)}: no candidate reached the target in every tuning seed, so the one that ended best was taken."
        for group in study.all_groups
        if group.missed_tuning_target
    ]
    runs = study.runs
    untimed = [group for group in study.groups if not simulated_seconds(group)]
    if untimed and (len(untimed) < len(study.groups) or "simulated-seconds" in study.options.x):
        found.append(
            f"These methods have no simulated time, {NEEDS_NETWORK}: {'; '.join(method_names(study, untimed))}."
        )
    if len(runs) > 1 and any(map(is_content_unknown, runs)):
        found.append("A stream that is not replayable has no checksum. Runs on it were paired by their keys alone.")
    if any(group.has_shared_cores for group in study.groups):
        found.append("Ranks or runs shared the machine, so the wall times are not those of a dedicated one.")
    if stopped := sum(run.summary["status"] == "stopped" for run in runs):
        found.append(f"{stopped:,} of {counted(len(runs), 'run')} stopped before the end.")
    return [*found, *_held_out_warnings(study), *_notes(study)]


def _held_out_warnings(study: Study) -> Iterator[str]:
    scored = [(group, run) for group in study.groups for run in group.runs if run.summary["test"]]
    if 0 < len(scored) < len(study.runs):
        what = "scores" if study.is_own_loop else "rows"
        yield f"Only {len(scored):,} of {counted(len(study.runs), 'run')} had held-out {what}."
    if not all(share_their_rows(setting.runs) for setting in study.settings):
        yield "Some runs of one setting were scored on different held-out rows, so those scores cannot be compared."
    if any(group.tuned and not run.config.data.test for group, run in scored):
        yield (
            "The validation rows come from the data that tuning used, so their scores may flatter; data.test would not."
        )
    without_curve = sum(not (run.is_own_loop or run.config.output.test_every) for _, run in scored)
    if without_curve and any(MEASURES[name].is_held_out for name in study.options.measure):
        yield f"There is no held-out curve for {counted(without_curve, 'run')} without output.test_every."


def _notes(study: Study) -> list[str]:
    """A run's note names its method, unless all runs have it. That a baseline ignores a key goes without saying."""
    noted: dict[str, list[Group]] = {}
    for group in study.groups:
        for note in (note for run in group.runs for note in dict.fromkeys(run.summary["notes"])):
            noted.setdefault(note, []).append(group)
    return [
        f"Note: {note}."
        if len(own) == len(study.runs)
        else f"Note on {counted(len(own), 'run')} of {'; '.join(method_names(study, own))}: {note}."
        for note, own in noted.items()
        if len(own) == len(study.runs) or "has no effect with algorithm.name" not in note
    ]
