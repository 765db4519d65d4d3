"""What the sources need to know of the run whose data they open."""

from typing import TYPE_CHECKING, NamedTuple

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config.schema import Data, NetworkKeys, Topology
from dog_mpi.engine.setup.privacy import Privacy

if TYPE_CHECKING:
    from dog_mpi.results.earlier_run import EarlierRun


class Opening(NamedTuple):
    team: Team
    masked: MaskedSum
    keys: Data
    nodes: int
    hosted: Array  # The nodes of this rank.
    rounds: int | None  # If the user gave them.
    seed: int
    label_kind: str  # What the loss takes.
    l2: float
    privacy: Privacy
    earlier: "EarlierRun | None"
    topology: Topology  # The files of the graph and the network may name the nodes.
    network: NetworkKeys
    goes_by_names: bool  # Whether each site goes to the node of its name.
    shields_samples: bool
    has_counted_sites: bool  # Whether `nodes` is the number of files that rank 0 saw.
    spreads_faults: bool  # On rank 0: whether a site's wrong labels would spoil the other sites' models.
