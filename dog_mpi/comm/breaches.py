"""In words, the ways in which an algorithm can break the rules of its channels."""

import numpy as np

PAIRING = (
    "every send must have one mix in the same round, but {}. To let an exchange travel while the round is scored, "
    "send in share and mix in learn; to mix what was sent in an earlier round, set gossip.delay"
)
EDGE_PAIRING = "on a channel for edges, every send must have one receive in the same round"
BREACHES = {
    "unmixed": PAIRING.format("a round ended before the mix"),
    "resent": PAIRING.format("it sent again before the mix"),
    "unsent": PAIRING.format("it mixed without a send"),
    "outside": PAIRING.format("it sent outside share and learn"),
    "partial": "send takes `where` only on a channel from gossip.open(width, partial=True)",
    "whole": "`out` must be an array of floats, since whole numbers would cut off what it is given",
    "taken": "a step that is already taken cannot be mixed with gossip.steps above 1",
    "late": "channels must be opened in __init__",
    "mean": "only an algorithm with talks_to = 'everyone' or 'both' can take a mean over all nodes",
    "idle mean": "it may take a mean only in __init__, share and learn",
    "edges": "to open a channel for edges, it must declare uses_edges = True",
    "graph": "to send on a channel as well as take means, it must declare talks_to = 'both'",
    "lockstep": "all ranks must use each channel in the same rounds, and equally often; "
    "to let only some nodes send, use a partial channel",
}


def on_channel(shape: tuple[int, int], mixes: bool, breach: str, method: str = "", array: object = None) -> str:
    """A key of BREACHES, or else the words themselves. A channel that never `mixes` has a row for each edge."""
    if breach == "shape":
        given = array.shape if isinstance(array, np.ndarray) else type(array).__name__
        method, each = (method, "hosted node") if mixes else (method.replace("mix", "receive"), "edge")
        wanted = shape[:1] if method == "where" else shape
        return f"{method} takes arrays of the shape {wanted} here, with one row for each {each}, not {given}"
    return EDGE_PAIRING if not mixes and breach in ("unmixed", "resent", "unsent") else breach
