"""Did talking help, by how much, how surely, and at what cost: in words."""

from statistics import fmean
from typing import NamedTuple

from dog_mpi.experiments.report.statistics import Estimate, average_loss, loss_saved
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.units import counted, in_bytes

MOST_SENTENCES = 8


class Finding(NamedTuple):
    setting: Setting
    group: Group
    alone: float  # The loss without talking.
    saved: Estimate


def model_bytes(group: Group) -> float:
    return fmean(run.summary["communication"]["model_bytes"] for run in group.runs)


def findings(study: Study) -> list[Finding]:
    """Each method that talks against the setting's silent one. The centralized baseline stands in only if none does."""
    found = []
    for setting in study.settings:
        silent = setting.with_role("silent")
        role = "talks" if setting.with_role("talks") else "centralized"
        for group in setting.groups:
            if silent and group.role == role and (saved := loss_saved(group, silent)):
                found.append(Finding(setting, group, average_loss(silent).mean, saved))
    return found


def headline(study: Study) -> str:
    signs = [finding.saved.sign for finding in findings(study)]
    if not signs:
        return "Whether talking helped cannot be told: no run learnt alone on the same samples."
    if len(set(signs)) == 1:
        verdict = {1: "Talking helped", -1: "Talking hurt", 0: "Talking made no clear difference"}[signs[0]]
        return verdict + ("." if len(signs) == 1 else f" in each of {len(signs)} comparisons with learning alone.")
    parts = [
        f"{word} in {signs.count(sign)}"
        for sign, word in ((1, "helped"), (-1, "hurt"), (0, "made no clear difference"))
        if sign in signs
    ]
    return f"Of {len(signs)} comparisons with learning alone, talking {', '.join(parts[:-1])} and {parts[-1]}."


def sentences(study: Study) -> list[str]:
    found = findings(study)
    if not found:
        groups = [(setting, group) for setting in study.settings for group in setting.groups]
        return [
            f"{_opening(setting, group)} had an average loss of {average_loss(group)}, "
            f"and sent {in_bytes(model_bytes(group))}."
            for setting, group in groups[:MOST_SENTENCES]
        ]
    if len(found) > MOST_SENTENCES:
        ranked = sorted(found, key=lambda finding: finding.saved.mean / finding.alone)
        return [f"Best case. {_sentence(ranked[-1])}", f"Worst case. {_sentence(ranked[0])}"]
    return list(map(_sentence, found))


def _opening(setting: Setting, group: Group) -> str:
    return f"With {setting.name}, {group.method}" if setting.labels else group.method


def _sentence(finding: Finding) -> str:
    setting, group, alone, saved = finding
    scale, change = 100 / (abs(alone) or 1), "lowered" if saved.mean >= 0 else "raised"
    size = abs(saved.mean)
    doubt = "no interval from one seed"
    if saved.margin is not None:
        low, high = scale * (size - saved.margin), scale * (size + saved.margin)
        doubt = f"95% interval {low:.3g}% to {high:.3g}%, over {saved.basis}"
    nodes = group.runs[0].summary["nodes"]
    return (
        f"{_opening(setting, group)} {change} the average loss by {scale * size:.3g}% ({doubt}), from {alone:.4g} to "
        f"{alone - saved.mean:.4g}, for {in_bytes(model_bytes(group))} sent among {counted(nodes, 'node')}."
    )


def warnings(study: Study) -> list[str]:
    groups = [(setting, group) for setting in study.all_settings.values() for group in setting.all_groups.values()]
    found = [
        f"{_opening(setting, group)}: {counted(len(group.failures), 'run')} "
        f"{' or '.join(sorted(set(group.failures)))}, and left out of the means."
        for setting, group in groups
        if group.failures
    ]
    found += [
        f"{_opening(setting, group)}: the best step is at the edge of its grid."
        for setting, group in groups
        if group.step_at_edge
    ]
    runs = [run for _, group in groups for run in group.runs]
    if any(run.summary["timing"]["oversubscribed"] for run in runs):
        found.append("Ranks or runs shared the machine, so the times are not those of a dedicated one.")
    if any(run.summary["status"] == "stopped" for run in runs):
        found.append("Some runs were stopped before their end.")
    return found + list(dict.fromkeys(f"Note: {note}." for run in runs for note in run.summary["notes"]))
