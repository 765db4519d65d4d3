"""A config, resolved for a job of so many ranks."""

from pathlib import Path

from msgspec.structs import replace

from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.keys import PAPER_STEP, model_defaults, value_of, with_chosen
from dog_mpi.config.paths import node_path, nodes_with_files
from dog_mpi.config.resolve import resolve
from dog_mpi.data.shards.format import read_manifest
from dog_mpi.errors import InputError
from dog_mpi.learning.algorithms import algorithm_class, step_share
from dog_mpi.learning.default_step import optimizers_share, rounded
from dog_mpi.learning.steps import SCHEDULE, follows_theory
from dog_mpi.results.earlier_run import EarlierRun


def resolve_for_job(config: Config, ranks: int) -> ResolvedConfig:
    """Its step.size is None only if that must be chosen once the data is open."""

    def default_nodes(config: Config) -> int:
        if config.data.source == "shards":
            return read_manifest(Path(config.data.paths[0])).nodes
        usual = EarlierRun(config.start_from).nodes if config.start_from else ranks
        return _sites(config.data.paths[0], max(usual, ranks)) if config.data.has_node_files else usual

    resolved = resolve(config, default_nodes, ranks)
    SCHEDULE.check_name(resolved.step.schedule)  # Before any data is read, or a sweep has begun.
    if resolved.nodes < ranks:
        raise InputError(f"nodes={resolved.nodes} is fewer than the {ranks} ranks; every rank must host a node")
    defaults = model_defaults(resolved.model.name).items()
    chosen = {name: value for name, value in defaults if value_of(resolved, name) == value}
    if not (config.nodes or config.nodes_per_rank) and resolved.data.has_node_files:
        chosen["nodes"] = resolved.nodes
    resolved = replace(resolved, chosen=resolved.chosen | chosen)
    step = resolved.step.size is None and _paper_step(resolved)
    return with_chosen(resolved, "step.size", step) if step else resolved


def _sites(pattern: str, least: int) -> int:
    """As many as there are files. The first `least` may lie on other hosts."""
    further = sorted(node for node in nodes_with_files(pattern) if node >= least)
    for expected, node in enumerate(further, least):
        if node != expected:
            raise InputError(
                f"{node_path(pattern, node)} exists, but {node_path(pattern, expected)} does not; "
                "list the files' numbers in data.sites, or set nodes to use only the first ones"
            )
    return least + len(further)


def _paper_step(config: Config) -> float | None:
    """The default of a run whose step has no effect, or that learns the paper's stream by steps of the usual kind."""
    if follows_theory(config.step) or not algorithm_class(config.algorithm.name).uses_step:
        return PAPER_STEP
    is_papers = config.data.is_generated and config.model.name == "linear" and config.loss.name != "squared"
    if not is_papers or config.step.optimizer == "adam":
        return None
    try:
        return rounded(PAPER_STEP * optimizers_share(config.step) * step_share(config))
    except InputError:  # The run will refuse its options. A sweep tries some on algorithms that lack them.
        return None
