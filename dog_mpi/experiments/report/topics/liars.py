"""What the page says of liars, of the rules that mix, and of whom the nodes distrusted."""

from collections.abc import Iterator

from dog_mpi.errors import listing
from dog_mpi.experiments.report.answer import method_names
from dog_mpi.experiments.report.phrases import MOST_SENTENCES, opening, opening_for_first_seed
from dog_mpi.experiments.report.samples import has_judged, met_same_liars
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.results.reading import Result


def disclosures(study: Study) -> Iterator[str]:
    if any(has_liars := [bool(run.config.liars.nodes) for run in study.runs]):
        scores = "losses and other scores" if study.is_own_loop else "losses, regrets and other scores"
        yield (
            f"{'Some nodes' if all(has_liars) else 'In some runs, nodes'} were simulated liars. All {scores} cover "
            "only the honest nodes, while bytes and times cover all nodes."
        )
    unnamed: dict[str, list[Group]] = {}
    for group in study.groups:
        rule = (group.runs[0].summary["rule"] or "mean").rpartition(":")[2]
        if rule != "mean" and rule not in opening(group) and "gossip.rule" not in group.tuned:
            unnamed.setdefault(rule, []).append(group)
    for rule, groups in unnamed.items():
        yield f"These methods mix by the rule {rule}: {'; '.join(method_names(study, groups))}."


def warnings(study: Study) -> Iterator[str]:
    tuned = ({run: group.tuned for group in setting.groups for run in group.runs} for setting in study.settings)
    if not all(map(met_same_liars, tuned)):
        yield "Some methods of one setting met different liars or attacks, so their scores are not a fair contest."


def distrust_sentences(study: Study) -> list[str]:
    """For the first seed of runs without simulated liars, where a node that is distrusted may have faulty data."""
    sentences = []
    for group in study.groups:
        run, *_ = group.by_seed().values()
        if has_judged(run) and not run.config.liars.nodes:
            sentences.append(f"{opening_for_first_seed(group)}: {_distrusted(run)}")
    return sentences[:MOST_SENTENCES]


def _distrusted(run: Result) -> str:
    nodes, count = run.summary["trust"]["distrusted"], run.summary["trust"]["distrusted_count"]
    if not nodes:
        return "no node was distrusted. The neighbours trusted at least half of what each node sent."
    ids = run.nodes.get("id")
    names = listing((node if ids is None else f"{node} ({ids[node]})" for node in nodes), 12, count)
    return (
        f"the neighbours distrusted node{'s' * (count > 1)} {names}, and trusted less than half of what "
        f"{'each' if count > 1 else 'it'} sent. Such a node's data may be faulty, or only unlike theirs."
    )
