"""The parts of a user's own loop on one rank."""

from itertools import zip_longest
from pathlib import Path
from typing import Self
from zlib import crc32

from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.engine.round.from_config import round_loop_for
from dog_mpi.engine.round.stopwatch import Stopwatch
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.engine.setup.distribution import host_by_number
from dog_mpi.engine.setup.node_sets import Honest
from dog_mpi.errors import InputError
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.losses import make_loss
from dog_mpi.learning.models.torch_module.own_loop.family import LiveModule
from dog_mpi.learning.models.torch_module.own_loop.optimizers import Optimizers
from dog_mpi.support.plugins import is_plugin


class OwnRun(BaseRun):
    """All ranks make it together. It gives the module rank 0's values."""

    scored_every = 1  # The script may record scores in any round.

    def __init__(
        self, team: Team, config: ResolvedConfig, folder: Path, family: LiveModule, optimizers: Optimizers
    ) -> None:
        self.team, self.config, self.folder, self.family, self.optimizers = team, config, folder, family, optimizers
        self.stopwatch, self.masked = Stopwatch(team), MaskedSum(team)
        first = team.broadcast(family.parts)
        team.on_all(lambda: _refuse_difference(first, family.parts, team.rank))
        self.hosting, self.layout = host_by_number(team, config, family.parameters, family.row_type)
        self.honest = Honest(config.nodes, config.liars.nodes, self.hosting.nodes)
        chosen = team.on_all(lambda: find_algorithm(config))
        # These algorithms do nothing with a gradient but subtract it from the models, as the optimizer has done.
        self.keeps_step = (
            getattr(chosen.kind.learn, "takes_factored_gradient", False)
            and not is_plugin(chosen.name)
            and (config.gossip.steps == 1 or chosen.audience.is_nobody)
        )
        family.begin_alike(team.broadcast_into, keeps_start=not self.keeps_step or config.domain.name != "none")
        self.start_checksum = f"{crc32(family.row.data):08x}"  # A checkpoint carries it on.
        self.loop = round_loop_for(team, config, self.hosting, family, make_loss(config.loss), family.row)
        self.talks = team.size > 1 and bool(self.loop.channels.talks_every)
        family.write()  # A domain has projected the row.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        if error is None or self.team.all_raised(error):  # Otherwise an exchange may never end.
            self.loop.channels.close()


def _refuse_difference(first: list[str], own: list[str], rank: int) -> None:
    for theirs, ours in zip_longest(first, own, fillvalue="nothing more"):
        if theirs != ours:
            raise InputError(f"every rank needs the same module, but rank 0 has {theirs} where rank {rank} has {ours}")
