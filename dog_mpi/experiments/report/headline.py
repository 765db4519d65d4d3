"""The words with which a report opens: costs first, then held-out results, and then those while learning."""

from typing import NamedTuple

from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.held_out import HeldOutComparison, comparisons, leading_measure, on_rows, scored_models
from dog_mpi.experiments.report.phrases import MOST_SENTENCES, first_sentences, opening, tally
from dog_mpi.experiments.report.statistics import Estimate, final_estimate, is_ruined, model_bytes
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.topics import costs
from dog_mpi.results.curves import MEASURES, Measure
from dog_mpi.support.units import in_bytes

MOST_NAMED = 3
WITHOUT_INTERVAL = {1: "came out ahead", -1: "came out behind", 0: "came out level"}
TRAINING_LOSS = MEASURES["loss"]._replace(title="mean training loss")
TRAINING_LOSS_FLATTERS = (
    "That mean is over all rounds. A node can lower it by fitting its own data, so held-out scores say more."
)


class Opening(NamedTuple):
    headline: str
    sentences: list[str]


def opening_of(study: Study) -> Opening:
    """The comparisons are of the runs that finished, so the headline must not pass over the others."""
    learning = _of_learning(study)
    headline, *sentences = costs.opening(study) + [learning.headline, *learning.sentences] * study.shows_learning
    diverged = [
        " with ".join(filter(None, [group.method, group.setting.name]))
        for group in study.outcomes
        if group.diverged_seeds
    ]
    more = f"; and {len(diverged) - MOST_NAMED:,} more" * (len(diverged) > MOST_NAMED)
    left_out = f" That leaves out the runs that diverged: {'; '.join(diverged[:MOST_NAMED])}{more}."
    return Opening(headline + left_out * bool(diverged), sentences)


def _of_learning(study: Study) -> Opening:
    while_learning = _of_training(study) if study.is_own_loop and study.has_loss else _of_online_loss(study)
    if (name := leading_measure(study)) is None:
        return while_learning
    headline, sentences = _by_final_values(study, MEASURES[name])
    whose = f"These held-out scores are those of {_whose(MEASURES[name], scored_models(study))}."
    online = [f"{whose} What follows is about the loss while learning.", while_learning.headline]
    return Opening(headline, [*sentences, *(online if study.has_loss else [whose]), *while_learning.sentences])


def _of_online_loss(study: Study) -> Opening:
    return Opening(answer.headline(study), answer.sentences(study))


def _of_training(study: Study) -> Opening:
    """A user's own loop may meet a sample many times, so its loss does not say whether talking helped."""
    headline, sentences = _by_final_values(study, TRAINING_LOSS)
    return Opening(headline, sentences + [TRAINING_LOSS_FLATTERS] * (len(study.groups) > 1))


def _by_final_values(study: Study, measure: Measure) -> Opening:
    if found := comparisons(study, measure):
        return Opening(_verdict(study, measure, found), _comparison_sentences(measure, found))
    scores = {group: value for group in study.groups if (value := final_estimate(group, measure))}
    return Opening(_range(study, measure, scores), _score_sentences(measure, scores))


def _whose(measure: Measure, models: str) -> str:
    if measure.is_of_mean_model:
        return f"the mean of the nodes' {models}, which no node has"
    if measure.is_of_worst_node:
        return f"the worst node's {models.removesuffix('s')}"
    return f"the nodes' own {models}, on average"


def _text(measure: Measure, value: Estimate | float) -> str:
    """An accuracy is in percent."""
    value = value if isinstance(value, Estimate) else Estimate(value, None)
    return " ± ".join(f"{part}%" for part in str(value.times(100)).split(" ± ")) if measure.is_accuracy else str(value)


def _verdict(study: Study, measure: Measure, found: list[HeldOutComparison]) -> str:
    subject, words, baseline = answer.terms(study, {one.group.method for one in found})

    def verdict(one: HeldOutComparison) -> str:
        if not one.gain.margin:
            return WITHOUT_INTERVAL[(one.gain.mean > 0) - (one.gain.mean < 0)]
        return words[
            -1 if not measure.is_accuracy and is_ruined(one.group, one.score, one.baseline_score) else one.gain.sign
        ]

    verdicts = list(map(verdict, found))
    start = f"By {measure.title}{on_rows(run for one in found for run in one.group.runs)}, {subject}"
    unsure = sum(not one.gain.margin for one in found)
    doubt = f" The seeds give no interval{f' for {unsure} of them' * (unsure < len(found))}." * bool(unsure)
    if len(found) == 1:
        ours, theirs = (_text(measure, score) for score in (found[0].score, found[0].baseline_score))
        return f"{start} {verdicts[0]}: {ours}, against {theirs} for {baseline}.{doubt}"
    if len(set(verdicts)) == 1:
        return f"{start} {verdicts[0]} in each of {len(found)} comparisons with {baseline}.{doubt}"
    counts = tally(verdicts, [*words.values(), *WITHOUT_INTERVAL.values()])
    return f"{start} {counts} of {len(found)} comparisons with {baseline}.{doubt}"


def _comparison_sentences(measure: Measure, found: list[HeldOutComparison]) -> list[str]:
    if len(found) <= MOST_SENTENCES:
        return [_comparison_sentence(measure, one) for one in found]
    worst, *_, best = (_comparison_sentence(measure, one) for one in sorted(found, key=lambda one: one.gain.mean))
    return [f"Best case. {best}", f"Worst case. {worst}"]


def _comparison_sentence(measure: Measure, one: HeldOutComparison) -> str:
    scale, unit = (100, " percentage points") if measure.is_accuracy else (1, "")
    change, margin = scale * (one.score - one.baseline_score), scale * (one.gain.margin or 0)
    interval = f"95% interval {change - margin:+.3g} to {change + margin:+.3g}, over" if margin else "no interval from"
    return (
        f"{_had(measure, one.group, one.score)}, and sent {in_bytes(model_bytes(one.group))}. "
        f"The baseline, {one.baseline.method}, had {_text(measure, one.baseline_score)}. "
        f"The difference is {change:+.3g}{unit} ({interval} {one.gain.basis})."
    )


def _range(study: Study, measure: Measure, scores: dict[Group, Estimate]) -> str:
    """For runs that cannot be compared with a baseline."""
    rows, ranked = on_rows(study.runs), sorted(scores, key=lambda group: scores[group].mean)
    if len(ranked) == 1:
        return f"{_had(measure, ranked[0], scores[ranked[0]])}{rows}."
    low, *_, high = (f"{_text(measure, scores[group])} ({group.title})" for group in ranked)
    return f"The {measure.title}{rows} ranged from {low} to {high}."


def _score_sentences(measure: Measure, scores: dict[Group, Estimate]) -> list[str]:
    """A single score is in the headline."""
    sentences = [f"{_had(measure, group, score)}." for group, score in scores.items()]
    return first_sentences(sentences, "held-out" if measure.is_held_out else "results") if len(scores) > 1 else []


def _had(measure: Measure, group: Group, value: Estimate | float) -> str:
    return f"{opening(group)} had a {measure.title} of {_text(measure, value)}"
