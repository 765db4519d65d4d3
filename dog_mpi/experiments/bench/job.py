"""The life of a benchmark, from its config to its files."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from dog_mpi.arrays import FLOAT64
from dog_mpi.comm.bench.timing import Series
from dog_mpi.comm.bench.traffic import MOST_TURNS, Gossiping, Reducing
from dog_mpi.comm.codecs import make_codec
from dog_mpi.comm.startup import library_name
from dog_mpi.comm.team import Team
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.schema import GossipKeys
from dog_mpi.engine.finish.links import has_exchanges, measure_links
from dog_mpi.engine.setup.distribution import distribute
from dog_mpi.engine.supervision.watchdog import Position, watching
from dog_mpi.errors import InputError
from dog_mpi.experiments.bench.folder import Benchmark, bench_folder, write_benchmark
from dog_mpi.graphs.layout import Layout
from dog_mpi.graphs.links import Links
from dog_mpi.support.memory import Budget
from dog_mpi.support.progress import Progress
from dog_mpi.support.units import in_bytes, in_seconds
from dog_mpi.version import __version__

SLOW_SECONDS = 0.5  # Sizes stop growing once their bytes take so long.
COPIES = 3  # Of a rank's rows: its own, those that they are checked against, and the library's.


def run_bench(
    team: Team, configure: Callable[[], Config], sizes: list[int], out: Path | None, on_stall: Callable[[str], None]
) -> tuple[Benchmark, Path] | None:
    """All ranks call it together, and rank 0 gets the result and its folder. `configure` is called there only."""

    def position() -> Position:
        return Position(team.operations, None, [], "everyone" if team.is_waiting or team.clock.is_waiting else "")

    def prepare() -> tuple[ResolvedConfig, int, Path]:
        return *_exchange_of(configure(), team.size, notes), cleanup.enter_context(bench_folder(out))

    notes: list[str] = []
    with ExitStack() as cleanup:
        config, message_bytes, folder = team.from_root(prepare)
        with watching(folder, team.rank, team.size, config.checkpoint.stall_seconds, position, on_stall):
            benchmark = _measure(team, config, message_bytes, sizes, notes)
        team.on_root_with(benchmark, lambda found: write_benchmark(folder, found))
    return (benchmark, folder) if benchmark else None


def _exchange_of(given: Config, ranks: int, notes: list[str]) -> tuple[ResolvedConfig, int]:
    """The config with only the keys that decide who talks to whom and how, and the bytes of its model as a message."""
    from dog_mpi.engine.setup.job_config import resolve_for_job
    from dog_mpi.learning.models import family_for

    if ranks == 1:
        raise InputError(
            "bench times messages between ranks, so it needs two or more: mpirun -n 2 python -m dog_mpi bench"
        )
    config = resolve_for_job(given, ranks)
    parameters, row_type = config.data.generated_features, FLOAT64
    if config.data.is_generated:
        family = family_for(config, parameters, 1)
        parameters, row_type = family.parameters, family.row_type
    else:
        notes.append(f"bench reads no data, so it takes the model to have {parameters} parameters")
    kept = {name: getattr(config, name) for name in ("nodes", "seed", "topology", "network", "output", "checkpoint")}
    gossip = GossipKeys(transport=config.gossip.transport, persistent=config.gossip.persistent)
    row_bytes = make_codec(config.gossip, parameters, config.seed, np.arange(0), row_type).row_bytes
    return ResolvedConfig(**kept, gossip=gossip), row_bytes


def _measure(
    team: Team, config: ResolvedConfig, message_bytes: int, sizes: list[int], notes: list[str]
) -> Benchmark | None:
    began = time.strftime("%Y-%m-%dT%H:%M:%S%z")
    hosting, layout = distribute(team, config, parameters=math.ceil(message_bytes / 8), any_graph=True)
    by_transport = _gossip_series(team, config, hosting.graphs, notes) | {"allreduce": Series(team, Reducing(team))}
    timed = _time_sizes(team, list(by_transport.values()), sizes, notes)
    if Wiring.of(config).is_point_to_point:
        used = "point-to-point"
    else:
        used = "persistent" if config.gossip.persistent and "persistent" in by_transport else "nonblocking"
    links = measure_links(team, config, hosting.graphs, layout, message_bytes, by_transport.get(used))
    if layout is None:
        return None
    rows = [
        {"transport": transport, "message_bytes": size} | series.timings[size]._asdict()
        for transport, series in by_transport.items()
        for size in timed
    ]
    facts = _facts(team, layout) | {"began": began, "transport": used, "links": links, "notes": layout.notes + notes}
    return Benchmark(facts, rows)


def _gossip_series(team: Team, config: ResolvedConfig, graphs: list[Links], notes: list[str]) -> dict[str, Series]:
    """For each transport that a run could use here."""
    if not has_exchanges(team, graphs):
        notes.append("no edge of this graph joins two ranks, so only the all-reduce was timed")
        return {}
    ways = {
        "persistent": Gossiping(team, graphs, persistent=True, point_to_point=False),
        "nonblocking": Gossiping(team, graphs, persistent=False, point_to_point=False),
        "point-to-point": Gossiping(team, graphs, config.gossip.persistent, point_to_point=True),
    }
    if not ways["persistent"].is_persistent():
        del ways["persistent"]
        why = "each exchange has a graph of its own" if config.topology.is_endless else "they came with MPI 4.0"
        notes.append(f"there are no persistent collectives here: {why}")
    if len(graphs) > MOST_TURNS:
        notes.append(f"only the first {MOST_TURNS} of the {len(graphs):,} graphs were timed")
    return {transport: Series(team, traffic) for transport, traffic in ways.items()}


def _time_sizes(team: Team, all_series: list[Series], sizes: list[int], notes: list[str]) -> list[int]:
    """Returns those that were timed. The transports take turns, so that a machine's drift treats them alike."""
    rows = max(series.traffic.rows for series in all_series)

    def require_room(size: int) -> None:
        what, advice = f"messages of {in_bytes(size)} on one rank", "choose smaller --sizes, or fewer nodes"
        team.on_all(lambda: Budget(team.ranks_on_host).add(COPIES * rows * size, what, advice))

    require_room(sizes[0])
    with Progress("timing", len(sizes), "sizes", shown=team.is_root) as progress:
        for done, size in enumerate(sizes):
            try:
                require_room(size)
            except InputError:
                notes.append(f"messages of {in_bytes(size)} and more were left out: they would not fit in memory")
                return sizes[:done]
            slowest = max(series.time(size, with_overlap=True).max_seconds for series in all_series)
            progress.update(done + 1)
            if size != sizes[-1] and any(series.seconds_for_bytes(size) > SLOW_SECONDS for series in all_series):
                notes.append(
                    f"an exchange of {in_bytes(size)} took {in_seconds(slowest)}, so larger sizes were left out; "
                    f"--sizes {sizes[done + 1]}:{sizes[-1]} goes on from there"
                )
                return sizes[: done + 1]
    return sizes


def _facts(team: Team, layout: Layout) -> dict[str, Any]:
    return {
        "nodes": len(layout.owners),
        "ranks": team.size,
        "hosts": dict(Counter(team.hosts)),
        "oversubscribed": team.oversubscribed,
        "graph": layout.graph,
        "rho": layout.rho,
        "mpi_library": library_name(),
        "version": __version__,
    }
