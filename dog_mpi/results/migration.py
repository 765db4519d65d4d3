"""Brings the files of an earlier release's run to today's form, as they are opened. No other code knows their form."""

from collections.abc import Callable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema, Unscaled

HISTORY_BLOCKS = "round-*-rank-*.npz"  # Format 1 had a file for each rank and block, named by its last kept round.


def summary(stored: dict[str, Any]) -> dict[str, Any]:
    """With the facts that were true of all runs before they were recorded."""
    sends = "gradients" if stored["graph"]["name"] == "all-reduce" else "models"
    sends = "nothing" if stored["algorithm"] == "local" else sends
    facts = {"earlier_rounds": 0, "model": "linear", "rule": "mean", "sends": sends, "liars": None, "privacy": None}
    stored["data"].setdefault("label_delay", 0)
    stored["seconds"].setdefault("learning", stored["seconds"]["loop"])  # Nothing was taken out of the loop's time.
    stored["communication"].setdefault("channels", None)  # 0.1.0 charged one exchange to a round, whatever was sent.
    if (links := stored["communication"]["links"]) and "within_hosts" not in links:
        stored["communication"]["links"] = _links(links, 8 * stored["parameters"], len(stored["provenance"]["hosts"]))
    return stored | {name: value for name, value in facts.items() if name not in stored}


def _links(stored: dict[str, Any], message_bytes: int, hosts: int) -> dict[str, Any]:
    """Before 0.7.0, each message of a rank paid a latency, and a rank was taken for a host with one node."""
    from dog_mpi.simulated_time.fit import described_link

    busiest = stored.get("busiest_messages", stored["messages_per_exchange"])
    link = described_link(stored["measured"], busiest, message_bytes)
    kinds = {"within_hosts": link if hosts == 1 else None, "between_hosts": link if hosts > 1 else None}
    sizes = {"message_bytes": message_bytes, "nodes_per_rank": 1, "ranks_per_host": 1}
    return link | kinds | sizes | {"suggested": stored.get("suggested")}


def identity(stored: dict[str, Any], stopped_summary: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The code is None where no checksum of it was kept."""
    rho = (stored if "rho" in stored else stopped_summary()).get("rho")
    absent = dict.fromkeys(["code", "network", "run to start from", "treatment of the sites"])
    model = {"row_type": "float64", "statistics": 0, "layer_shapes": None}
    return absent | {"rho": rho, "notes": [], "is_guarded": False} | model | stored


def history_by_blocks(folder: Path) -> Iterator[tuple[int, Array, Array]]:
    for path in folder.glob(HISTORY_BLOCKS):
        with np.load(path) as saved:
            for round, models in zip(saved["rounds"].tolist(), saved["models"], strict=True):
                yield round, saved["nodes"], models


def forget_history_after(path: Path, round: int) -> None:
    if path.match(HISTORY_BLOCKS) and int(path.name.split("-")[1]) > round:
        path.unlink()


def data_as_read(data: Data, is_guarded: bool) -> Data:
    """Before 0.7.0, a row without a label was dropped, and no site was checked. Their configs lack these keys."""
    return data if is_guarded else replace(data, keep_unlabelled=False, check_sites=False)


def schema(stored: Schema, scaling: Scaling, config_file: Path) -> Schema:
    if stored.unscaled is None:
        stored = replace(stored, unscaled=_unscaled_columns(stored, scaling))
    if stored.clock and stored.clock.kind == "dates without a zone" and "%Z" in config_file.read_text():
        from dog_mpi.config.load import stored_config

        if "%Z" in (stored_config(config_file).data.time_format or ""):  # 0.2.0 took dates in UTC to have no zone.
            stored = replace(stored, clock=replace(stored.clock, kind="dates with a zone"))
    return stored


def _unscaled_columns(stored: Schema, scaling: Scaling) -> dict[str, Unscaled]:
    """They show by a scale of exactly 1 or, with none, by a mean of exactly 0."""
    if scaling.centre is not None:
        was_standard = (scaling.centre != 0) & (np.abs(scaling.centre) < 1e-9)  # The user had scaled it already.
        lacks_scale = (scaling.scale == 1) & ~was_standard
    else:
        lacks_scale = np.zeros(stored.width) if scaling.fill is None else scaling.fill == 0
    return dict.fromkeys(compress(stored.numbers, lacks_scale), "constant")


def sites(data: Data, stored: Schema | None, nodes: int) -> list[str] | None:
    """Before nodes.csv named them, the values of a split column went to the nodes in turn."""
    if not (stored and stored.groups and (data.split == "column" or data.source == "shards")):
        return None
    return [" + ".join(stored.groups[node::nodes]) for node in range(nodes)]
