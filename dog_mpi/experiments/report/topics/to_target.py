"""The rounds, bytes and simulated seconds that each method needed to reach a target."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dog_mpi.experiments.report.method_tables import is_fair_contest, row_keys, row_names
from dog_mpi.experiments.report.phrases import if_fair, joined, opening
from dog_mpi.experiments.report.samples import scored_in_same_rounds
from dog_mpi.experiments.report.statistics import Estimate, estimate, simulated_seconds
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.curves import SIMULATED_SECONDS, X_AXES
from dog_mpi.results.targets import Target
from dog_mpi.support.units import counted, in_bytes

ROUNDS, BYTES, SECONDS = "rounds", "model bytes", "simulated seconds"
COSTS = {ROUNDS: X_AXES["rounds"].column, BYTES: X_AXES["bytes"].column, SECONDS: SIMULATED_SECONDS.column}
ALL, SOME, NEVER = "yes", "in some seeds", "never"  # Whether a method reached the target.
MOST_SETTINGS = 4  # The others are only in the table.


class CountEstimate(Estimate):
    def __str__(self) -> str:
        return f"{self.mean:,.0f}" if self.margin is None else super().__str__()


def _estimate(name: str, values: Iterable[float]) -> Estimate:
    found = estimate(values)
    return found if name == SECONDS else CountEstimate(*found)


class Outcome(NamedTuple):
    """Of one method in one setting."""

    group: Group
    costs: dict[int, dict[str, float]]  # For each seed that reached the target.
    is_recorded: bool

    @property
    def seeds(self) -> int:
        """One that diverged counts, as one that did not reach the target."""
        return len(self.group.by_seed().keys() | self.group.diverged_seeds)

    def cost(self, name: str) -> Estimate | None:
        """None unless every seed reached the target, since a mean of the others would flatter the method."""
        values = [own[name] for own in self.costs.values() if name in own]
        return _estimate(name, values) if len(values) == self.seeds else None

    def mean(self, name: str) -> float:
        return cost.mean if (cost := self.cost(name)) else math.inf

    @property
    def verdict(self) -> str:
        if not self.is_recorded:
            return "not recorded"
        return ALL if len(self.costs) == self.seeds else SOME if self.costs else NEVER


def _outcome(group: Group, target: Target) -> Outcome:
    tables = {seed: run.rounds for seed, run in group.by_seed().items()}
    if not all(map(target.is_recorded, tables.values())):
        return Outcome(group, {}, False)
    costs = {
        seed: {name: float(table[column][row]) for name, column in COSTS.items() if column in table}
        for seed, table in tables.items()
        if (row := target.row_reached(table)) is not None
    }
    return Outcome(group, costs, True)


def _outcomes(setting: Setting, target: Target) -> list[Outcome]:
    return [_outcome(group, target) for group in setting.outcomes]


def _ranked(outcomes: list[Outcome], name: str, target: Target) -> list[Outcome]:
    """Those that reached the target, cheapest first. There is no ranking unless all can be compared."""
    reached = [one for one in outcomes if one.verdict == ALL]
    is_fair = all(one.cost(name) for one in reached) and is_fair_contest((one.group for one in reached), target.measure)
    is_fair = is_fair and scored_in_same_rounds((run for one in reached for run in one.group.runs), target.measure)
    return sorted(reached, key=lambda one: one.mean(name)) if is_fair and len(outcomes) > 1 else []


def target_tables(study: Study) -> Iterator[Table]:
    if (target := study.target) is None:
        return
    rows: list[Row] = []
    bold = set()
    for setting in study.all_settings.values():
        outcomes = _outcomes(setting, target)
        for name in COSTS:
            least = [one.mean(name) for one in _ranked(outcomes, name, target)[:1]]
            bold |= {
                (place, f"{name} to target") for place, one in enumerate(outcomes, len(rows)) if one.mean(name) in least
            }
        rows += [
            {
                **row_names(one.group),
                "reached": one.verdict,
                "seeds": one.seeds,
                "seeds that reached it": len(one.costs) if one.is_recorded else None,
                **{f"{name} to target": one.cost(name) for name in COSTS},
            }
            for one in outcomes
        ]
    caption = (
        f"What each method needed to reach {target}: means, with 95% intervals where seeds differ. A method has no "
        f"mean unless all its seeds reached the target. The least in a setting is bold, {if_fair(study)}. "
        f"{_definition(study, target)}"
    )
    yield Table("target", caption, rows, frozenset(bold), row_keys(study))


def _definition(study: Study, target: Target) -> str:
    if not target.measure.is_held_out:
        return "A run reaches the target in the first recorded round from which its average loss stays at or below it."
    gaps = sorted({every for run in study.runs if (every := run.config.output.test_every)})
    apart = f", and scorings are {' or '.join(map(str, gaps))} rounds apart" if gaps and gaps != [1] else ""
    if any(run.config.shields_samples for run in study.runs):
        apart += ", or more on per-site data" if apart else ", and on per-site data not every round is scored"
    return f"A run reaches the target at the first scoring that meets it{apart}."


def target_sentences(study: Study) -> list[str]:
    if (target := study.target) is None:
        return []
    found = [own for setting in study.all_settings.values() if (own := _outcomes(setting, target))]
    sentences = [f"The target is {target}. {_definition(study, target)}"]
    for outcomes in found[:MOST_SETTINGS]:
        first, *others = outcomes
        parts = [f"{opening(first.group)} {_result(first, target)}."]
        parts += [f"{one.group.method} {_result(one, target)}." for one in others]
        sentences.append(" ".join([*parts, *_soonest(outcomes, target), *_ended_early(outcomes)]))
    if rest := found[MOST_SETTINGS:]:
        missed = sum(one.verdict != ALL for outcomes in rest for one in outcomes)
        gaps = f", with {counted(missed, 'row')} in which not every seed is known to have reached it" * bool(missed)
        sentences.append(f"The target table has {counted(len(rest), 'more setting')}{gaps}.")
    return sentences


def _result(one: Outcome, target: Target) -> str:
    rounds, sent, seconds = map(one.cost, COSTS)
    if rounds and sent:
        spent = [
            f"{rounds} round{'s' * (rounds.mean != 1)}",
            in_bytes(sent.mean) + (f" ± {in_bytes(sent.margin)}" if sent.margin else ""),
        ]
        spent += [f"{seconds} simulated seconds"] * bool(seconds)
        return f"reached it after {joined(spent)}"
    if not one.is_recorded:
        needs = target.measure.needs_in(one.group.runs[0].is_own_loop)
        return f"has no curve of its {target.measure.title}, which needs {needs}"
    diverged = f" ({counted(len(one.group.diverged_seeds), 'seed')} diverged)" * bool(one.group.diverged_seeds)
    if one.costs:
        return f"reached it in only {len(one.costs)} of {one.seeds} seeds{diverged}, so it has no mean"
    longest = max((run.summary["rounds"] for run in one.group.runs), default=0)
    return f"never reached it{f' in {longest:,} rounds' * bool(longest)}{diverged}"


def _ended_early(outcomes: list[Outcome]) -> list[str]:
    """With equal rounds, a method whose rounds are quick gets less time."""
    soonest = min(one.mean(SECONDS) for one in outcomes)
    missed = [one.group for one in outcomes if one.verdict in (NEVER, SOME) and not one.group.diverged_seeds]
    return [
        f"{group.method} ended after only {end.mean:.4g} simulated seconds, so with more rounds it might be sooner."
        for group in missed
        if (end := simulated_seconds(group)) and end.mean < soonest < math.inf
    ]


def _soonest(outcomes: list[Outcome], target: Target) -> list[str]:
    """The first against the second, paired by seed."""
    name = SECONDS if any(one.cost(SECONDS) for one in outcomes) else ROUNDS
    if len(ranked := _ranked(outcomes, name, target)) < 2 or ranked[0].costs.keys() != ranked[1].costs.keys():
        return []
    first, second = ranked[:2]
    lead = _estimate(name, (second.costs[seed][name] - own[name] for seed, own in first.costs.items()))
    ours, theirs = first.group.method, second.group.method
    among = "Of the methods that reached it in every seed, " * (len(ranked) < len(outcomes))
    if not lead.mean:
        return [f"{among}{ours} and {theirs} needed equally many {name}, and no other needed fewer."]
    doubt = "" if lead.sign else ", which is no clear difference" if lead.margin else "; the seeds give no interval"
    return [f"{among}{ours} needed the fewest {name}: {lead} fewer than {theirs}{doubt}."]
