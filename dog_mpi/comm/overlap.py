"""Exchanges on the first channel that are not one send and its mix in the same round.

An algorithm may mix in a later round than it sent, send again before it mixes, mix twice, or begin in `__init__`.
From the first such call on, the channel counts mixes instead of rounds, as release 0.1.0 did.
"""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.footprint import queueing_cause
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.routes.direct import DirectRoutes
from dog_mpi.config import ResolvedConfig
from dog_mpi.kernels import Channel
from dog_mpi.support.plugins import is_plugin

COUNTERS = ("sends", "mixes", "other_talks", "other_keys", "counts_mixes", "is_pending")
COUNTS_MIXES = "every_counts = 'mixes'"


class Overlap:
    algorithm: object  # What it sent may be one of its attributes.

    def __init__(
        self, channel: Channel, routes: Routes, config: ResolvedConfig, refuse: Callable[[str, str], NoReturn]
    ) -> None:
        self._channel, self._config, self._keys, self._refuse = channel, config, config.gossip, refuse
        self._direct = routes if isinstance(routes, DirectRoutes) else None
        # Whether every mix goes the same way, so that a second one finds what the first did.
        self._has_one_way = not routes.in_turn or (len(routes.in_turn) == 1 and config.gossip.every == 1)
        self._obstacle, self._starts_at_zero, self.is_built = "", False, False
        channel.excuse = self._excuse
        if routes.in_turn and (cause := queueing_cause(config)):
            self.rule_out(cause)
        if routes.in_turn and config.gossip.steps > 1:
            self.rule_out("gossip.steps, which makes further exchanges within a mix")

    def begin(self, starts_at_zero: bool, every_counts: str) -> None:
        """Before the algorithm's `__init__`."""
        self._starts_at_zero = starts_at_zero
        if every_counts == "mixes":
            self._count_mixes(f"it cannot declare {COUNTS_MIXES}")

    def rule_out(self, obstacle: str) -> None:
        """From now on every send needs its one mix in the same round. `obstacle` names the cause, and says why."""
        self._obstacle = obstacle
        if self._channel.counts_mixes:
            self._refuse("every send must have its one mix in the same round", f"since it runs with {obstacle}")

    def _excuse(self, rule: str) -> None:
        channel = self._channel
        if rule == "outside" and self.is_built:
            self._refuse(rule, "or in __init__")
        if not channel.counts_mixes:
            self._count_mixes(rule)
        if rule == "resent" and self._direct:
            self._direct.wait()
        if rule == "unsent":
            self._find_values()

    def _count_mixes(self, rule: str) -> None:
        channel, codec = self._channel, self._keys.codec
        if self._obstacle:
            self._refuse(rule, f"since it runs with {self._obstacle}")
        should_be_skipped = channel.is_pending and channel.route and (channel.mixes + 1) % self._keys.every != 0
        if self._direct and should_be_skipped and channel.other_talks == 1 and codec == "none":
            # It went out by the round's number, but the algorithm has seen nothing of that.
            self._direct.wait()
            channel.route, channel.other_talks = None, 0
        if (channel.other_talks or (channel.other_keys and codec == "quantize")) and not self._config.start_from:
            setting = "gossip.every" if channel.other_talks else "gossip.codec=quantize"
            self._refuse(rule, f"unless the class declares {COUNTS_MIXES}, since {setting} has gone by rounds so far")
        channel.counts_mixes = True

    def _find_values(self) -> None:
        """For a mix that follows no send. It takes the last values again or, before the first send, zeros."""
        channel, keys = self._channel, self._keys
        if channel.sends and not self._has_one_way:
            self._refuse("unsent", "since under gossip.every or a changing graph each mix has its own exchange")
        if channel.sends and (channel.route is not None or channel.values.size):
            return
        if channel.sends or not self._starts_at_zero:
            self._refuse("unsent", "since this run does not begin with models of 0, and holds no earlier send")
        if not (self._direct and keys.every == 1 and keys.codec == "none"):
            self._refuse("unsent", "")
        channel.route = self._direct.in_turn[0]  # Its table is still 0.

    def notes(self) -> list[str]:
        """For a run's summary, on calls that are allowed but hardly meant."""
        if self._channel.mixes and not self._channel.sends:
            return ["the algorithm mixed but never sent, so every mix took the nodes' values to be 0"]
        if self._channel.sends > 1 and not self._channel.mixes:
            return ["the algorithm sent but never mixed, so no node used what its neighbours sent"]
        return []

    # Checkpoints

    def save(self) -> dict[str, Array]:
        """The counters, and the last send if a mix may yet ask for it. No built-in algorithm needs either."""
        channel = self._channel
        if self._obstacle or not is_plugin(self._config.algorithm.name):
            return {}
        saved = {name: np.array(getattr(channel, name)) for name in COUNTERS}
        if not (channel.sends and (channel.is_pending or self._has_one_way)):
            return saved
        if self._direct and channel.route is not None:
            graph = self._direct.in_turn.index(channel.route)
            return saved | {"graph": np.array(graph)} | self._direct.last_sent(graph)
        if channel.values.size:
            saved |= {"values": channel.values} | _place_in(self.algorithm, channel.values)
        return saved

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together, once the algorithm's state is restored."""
        channel = self._channel
        if not saved:  # An earlier release, or a run with an obstacle, kept no counters.
            self._starts_at_zero = False
            if not channel.sends:
                channel.sends = channel.mixes = channel.exchanges * self._keys.every
            return
        if self._obstacle:
            return
        if self._direct:
            self._direct.wait()  # For a send in `__init__`, which the saved one supersedes.
        is_declared = channel.counts_mixes
        for name in saved.keys() & COUNTERS:
            setattr(channel, name, saved[name].item())
        channel.counts_mixes, channel.route, channel.values = channel.counts_mixes or is_declared, None, np.empty(0)
        if self._direct and "graph" in saved:
            self._direct.send_again(graph := int(saved["graph"]), saved)
            channel.route = self._direct.in_turn[graph]
        elif "values" in saved:
            channel.values = _put_back(self.algorithm, saved)


def needs_last_send(saved: dict[str, Array]) -> bool:
    """Whether, by what `Overlap.save` gave, the algorithm's state may stand for a send that is yet to be mixed."""
    return bool(saved and (saved["is_pending"] or saved["mixes"] > saved["sends"]))


def _place_in(algorithm: object, values: Array) -> dict[str, Array]:
    """The attribute that `values` is, or is a view of. A skipped send copies nothing, so its mix sees later changes."""
    arrays = {name: one for name, one in sorted(vars(algorithm).items()) if isinstance(one, np.ndarray)}
    for name, array in arrays.items():
        if array is values:
            return {"attribute": np.array(name)}
    for name, array in arrays.items():
        if array is values.base and array.flags.c_contiguous and array.ndim > 1 and len(array) == len(values):
            offset, stride = values.ctypes.data - array.ctypes.data, values.strides[1]
            return {"attribute": np.array(name), "offset": np.array(offset), "stride": np.array(stride)}
    return {}


def _put_back(algorithm: object, saved: dict[str, Array]) -> Array:
    values, array = saved["values"], vars(algorithm).get(str(saved.get("attribute")))
    if isinstance(array, np.ndarray) and "offset" in saved:
        strides = array.strides[0], int(saved["stride"])
        array = np.ndarray(values.shape, values.dtype, array, int(saved["offset"]), strides)
    if not isinstance(array, np.ndarray) or array.shape != values.shape:
        return values.copy()
    array[:] = values
    return array
