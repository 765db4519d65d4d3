import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.config.schema import PrivacyKeys, Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import add_limited_differences, move_towards, squared_norms
from dog_mpi.kernels.definitions.rules import Heard, edge_owners
from dog_mpi.support.memory import Budget, keep_freed_memory
from dog_mpi.support.state import PerEdge

MEMORY = 0.9995  # Of the evidence, the sums and the radius, so that each covers about the last 2,000 exchanges.
SHORT_MEMORY = 0.99  # Of the recent sums and their radius, which cover about the last 100 exchanges.
RADIUS_FACTOR = 1.4  # The radius, over the distance that a node's own steps would cover in random directions.
TRIAL_SHARE = 0.5  # The mean of two equally good models is better than each, so the test is of the point between them.
HARM_LIMIT = 4  # With this many standard deviations of harm, no trust is left.


class EdgeRecords:
    """The hosted nodes' edges in one graph, and what is counted of each for the results."""

    def __init__(self, links: Links) -> None:
        self.links, self.owners = links, edge_owners(links.starts)
        self.judged_in = 0  # The latest such round.
        self.counts = np.zeros((2, len(links.slots)), dtype=np.int64)  # The rows heard, and those trusted.


class Trust(MixingRule):
    """A neighbour may move a node only as far as the node's own steps do, and less if its samples show harm.

    With u the node's row after its last mix, s its own step since, m = MEMORY and k = SHORT_MEMORY:

        r^2 <- m^2 r^2 + (RADIUS_FACTOR |s|)^2                       the radius
        p^2 <- k p^2 + (RADIUS_FACTOR |s|)^2                         the recent radius

    and for each neighbour j:

        e = loss(u + TRIAL_SHARE shorten(v[j] - u, r)) - loss(u)     on this round's samples, which u has not learnt
        R <- m R + e,  Q <- m^2 Q + e^2
        t = 1 - R / (HARM_LIMIT sqrt(Q)), kept from 0 to 1           the trust
        T <- limit(k T + v[j] - v[i], p)
        S <- limit(m S + T - k T_old, t r)
        v[i] gains W[i,j] (S - m S_old)

    `shorten` cuts a row to the given length. `limit` makes a row that is c times too long c times too short.

    Honest neighbours pull now one way and now another, so their sums S stay short, and they are mixed as by the mean.
    A steady pull fills its sum and then moves the node no further, even if it is too slight for the samples to show.
    A pull that keeps turning round could use that sum anew each time, so T holds it to the pace of the recent steps.
    """

    keeps_records = needs_senders = True
    # u, r^2, p^2, R, Q, T and S
    state = ("mixed", "squared_radii", "recent_squares", "harm", "squared_harm", "recent_sums", "sums", "has_recent")

    @classmethod
    def objection(cls, algorithm: str, sends: str, topology: Topology, privacy: PrivacyKeys) -> str | None:
        if privacy.epsilon:
            return "privacy.epsilon: whom a node trusts depends on its samples, without noise"
        if topology.is_endless:
            return (
                f"topology.name={topology.name}: a node judges a neighbour over many exchanges, and here it may meet "
                "ever new ones"
            )
        if sends != "models":
            return f"algorithm.name={algorithm}: a node judges the rows that it hears as models, and it sends {sends}"
        return None

    @classmethod
    def require_memory(cls, budget: Budget, edges: list[int], hosted: int, row_bytes: int) -> None:
        rows = 2 * sum(edges) + max(edges) + 3 * hosted
        what = f"gossip.rule=trust, which keeps two models for each of {sum(edges):,} edges on one rank,"
        budget.add((row_bytes + 40) * rows, what, "use a sparser topology, a smaller model or another gossip.rule")

    def __init__(self, channel: ChannelFacts) -> None:
        super().__init__(channel)
        width, parameters, hosted = channel.width, len(channel.start), len(channel.graphs[0].starts) - 1
        row_type = channel.row_type
        if width != parameters:
            raise InputError(
                f"gossip.rule=trust judges each row as a model of {parameters:,} parameters, but "
                f"algorithm.name={channel.algorithm} sends rows of {width:,} numbers"
            )
        edges = [len(links.slots) for links in channel.graphs]
        self.require_memory(channel.budget, edges, hosted, width * row_type.itemsize)
        self.edges = [EdgeRecords(links) for links in channel.graphs]
        starts = [links.starts for links in channel.graphs]
        self.harm, self.squared_harm = PerEdge(starts), PerEdge(starts)
        self.sums, self.recent_sums = (PerEdge(starts, width, dtype=row_type) for _ in range(2))
        self.has_recent = True  # A run that began without T goes on so.
        self._trial_points, self._each_node = np.empty((max(edges), width), row_type), np.arange(hosted + 1)
        self.mixed = np.empty((hosted, width), row_type)
        self.mixed[:] = channel.start if channel.first_models is None else channel.first_models
        # Earlier runs may have left the models apart, and a radius of 0 would keep them so for long.
        self.squared_radii = squared_norms(self.mixed - channel.start)
        self.recent_squares = self.squared_radii.copy()
        self._unlearnt, self._round = self.mixed, 0
        keep_freed_memory()

    def add_pull(self, out: Array, heard: Heard, graph: int, links: Links, factor: float) -> None:
        edges, round = self.edges[graph], self.channel.clock.round
        steps = RADIUS_FACTOR**2 * squared_norms(out - self.mixed)
        self.squared_radii = MEMORY**2 * self.squared_radii + steps
        self.recent_squares = SHORT_MEMORY * self.recent_squares + steps
        radii = np.sqrt(self.squared_radii)
        if round != self._round:  # An old row is compared with an own row of the same age.
            self._round, own = round, heard.own
            self._unlearnt = own.copy() if self.channel.keys.delay else self.mixed.astype(own.dtype, copy=False)
        points, distances = self._trial_points[: len(heard.slots)], np.empty(len(heard.slots))
        move_towards(points, distances, heard._replace(own=self._unlearnt), TRIAL_SHARE, radii)
        if round != edges.judged_in:  # With gossip.steps, the same samples must not count again.
            edges.judged_in = round
            self._add_evidence(graph, points)
        trust, radii, is_usable = self._trust(graph), radii[edges.owners], distances < np.inf
        usable = heard._replace(weights=heard.weights * is_usable)
        recent = self.recent_sums[graph], np.sqrt(self.recent_squares)[edges.owners], SHORT_MEMORY
        sums = [recent] * self.has_recent + [(self.sums[graph], trust * radii, MEMORY)]
        add_limited_differences(out, sums, usable, factor)
        edges.counts[0] += heard.weights != 0
        edges.counts[1] += is_usable & (trust >= 1 / 2) & (distances <= radii)
        self.mixed = out.astype(self.channel.row_type)

    def _add_evidence(self, graph: int, points: Array) -> None:
        """Without a row or without a sample there is none, and nothing is forgotten either."""
        edges, losses_at = self.edges[graph], self.channel.losses_at
        harm = losses_at(points, edges.links.starts) - losses_at(self._unlearnt, self._each_node)[edges.owners]
        is_evidence = (harm != 0) & np.isfinite(harm * harm)
        total, squares = self.harm[graph], self.squared_harm[graph]
        np.copyto(total, MEMORY * total + harm, where=is_evidence)
        np.copyto(squares, MEMORY**2 * squares + harm * harm, where=is_evidence)

    def _trust(self, graph: int) -> Array:
        scale = np.maximum(HARM_LIMIT * np.sqrt(self.squared_harm[graph]), np.finfo(float).tiny)
        return np.clip(1 - self.harm[graph] / scale, 0, 1)
