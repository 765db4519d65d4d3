"""Each link's latency and bandwidth, from the titles, numbers and units of a network's file."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.network.places import link_lengths
from dog_mpi.graphs.readers.base import UNNAMED, GraphFile
from dog_mpi.graphs.readers.lines import NUMBER, is_missing, to_number
from dog_mpi.graphs.readers.titles import spaced
from dog_mpi.support.delimited import MAY_BE_THOUSANDS
from dog_mpi.support.units import BYTES_PER_SECOND, KILOMETRES, SECONDS, read_quantity

SECONDS_PER_KM = 8.5e-6  # Marfoq, Xu, Neglia and Vidal, NeurIPS 2020.


class Quantity(NamedTuple):
    words: str  # A pattern for those that name it in a title.
    units: Mapping[str, float]
    least: float
    wording: str


QUANTITIES = {
    "round trip": Quantity(
        r"(?<![a-z])(rtts?|pings?(?![a-z]))|round[\W_]?trips?", SECONDS, 0, "a time of at least 0, such as 40ms"
    ),
    "latency": Quantity("latenc(y|ies)|delay", SECONDS, 0, "a time of at least 0, such as 20ms"),
    "distance": Quantity("distance", KILOMETRES, 0, "a number of km of at least 0"),
    "bandwidth": Quantity("bandwidth", BYTES_PER_SECOND, 1e-9, "a rate above 0, such as 100Mbit/s"),
}
TIME_UNIT = re.compile(r"(?<![a-z])(ns|us|ms|s|sec)\W*$", re.IGNORECASE)  # At a title's end.
ONE_WAY = r"one[\W_]?way"
# What is left of a title without these words must be its unit. So min_rtt and max_rtt give way to avg_rtt.
KNOWN_WORDS = "|".join(
    [
        *(kind.words for kind in QUANTITIES.values()),
        ONE_WAY,
        "avg|average|mean|median|p50|link|time|(?<![a-z])in(?![a-z])",
    ]
)
# The Topology Zoo gives a link's speed as a number, and again in words.
ZOO_SPEED, ZOO_WORDS = "LinkSpeedRaw", re.compile("Link(Speed|SpeedUnits|Label|Type|Note)|key|id")


class LinkValues(NamedTuple):
    latency: Array
    bandwidth: Array  # NaN where the link has none.
    is_measured: Array  # Whether the file gives the link's time, and not only its length.


def link_values(file: GraphFile, keys: NetworkKeys) -> LinkValues:
    values, unused = _read_columns(file, keys)
    latency = np.where(np.isnan(values["latency"]), values["round trip"] / 2, values["latency"])
    is_measured, distance, bandwidth = ~np.isnan(latency), values["distance"], values["bandwidth"]
    is_used = file.ends[:, 0] != file.ends[:, 1]
    if (lacks_both := ~is_measured & np.isnan(distance) & is_used).any():
        distance[lacks_both] = link_lengths(file, lacks_both, bool(keys.estimate_places))
    latency = np.where(is_measured, latency, SECONDS_PER_KM * distance)
    lacks_latency, lacks_bandwidth = np.isnan(latency) & is_used, np.isnan(bandwidth) & is_used
    has_latency, has_bandwidth = (is_used & ~lacks_latency).any(), (is_used & ~lacks_bandwidth).any()

    others = f"; the file has {listing(unused)}, so rename what you mean, to latency_ms or rtt_ms say" if unused else ""
    for title in unused:  # Such a column was meant to count.
        name = _quantity_in(title) or (TIME_UNIT.search(spaced(title)) and "latency")
        if name and not {"bandwidth": has_bandwidth, "distance": has_latency}.get(name, is_measured.any()):
            raise InputError(f"{file.path}: cannot tell what {title!r} holds, or in which unit{others}")
    if (is_bare := lacks_latency & lacks_bandwidth).any() and (unused or has_latency or has_bandwidth):
        advice = others or "; its cells are empty, so fill them or remove the link"
        raise InputError(f"{_place(file, int(is_bare.argmax()))} has no distance, latency or bandwidth{advice}")
    if has_latency and lacks_latency.any():  # It would be the quickest of all, and draw the others' messages.
        where = _place(file, int(lacks_latency.argmax()))
        raise InputError(
            f"{where} has no distance or latency, though other links do; fill its empty cell, if only with 0"
        )
    if keys.round_trip and not is_measured.any():
        raise InputError(f"network.round_trip is set, but no column of {file.path} was read as times{others}")
    pairs = file.ends @ [len(file.names), 1]
    if (is_failed := is_measured & is_used & (latency == 0) & np.isin(pairs, pairs[latency > 0])).any():
        raise InputError(
            f"{_place(file, int(is_failed.argmax()))} has a time of 0 beside others; remove failed measurements"
        )
    if keys.unit and not has_latency:
        raise InputError(
            f"network.unit is set, but {file.path} lists links without times or distances; "
            "if it is a matrix, keep its empty cells"
        )
    if unused:
        file.notes.append(f"{file.path}: only distance, latency and bandwidth count, and not {listing(unused)}")
    if not has_latency:
        file.notes.append(f"{file.path} has no distance, latency or coordinates, so its links add no latency")
    if has_bandwidth and lacks_bandwidth.any() and not keys.bandwidth:
        count = f"{lacks_bandwidth.sum():,} of the {is_used.sum():,} links"
        file.notes.append(f"{file.path} has no bandwidth for {count}, so they have no limit; see network.bandwidth")
    return LinkValues(np.nan_to_num(latency), bandwidth, is_measured)


def _read_columns(file: GraphFile, keys: NetworkKeys) -> tuple[dict[str, Array], list[str]]:
    """For each of QUANTITIES, each link's value or NaN; and the titles of the other columns of numbers."""
    values, unused = {name: np.full(len(file.ends), np.nan) for name in QUANTITIES}, []
    for title, cells in file.attributes().items():
        links = [link for link, cell in enumerate(cells) if not is_missing(cell)]
        meaning = _meaning(title) if title != UNNAMED else _meaning_without_title(file, cells, links, keys)
        if meaning is None:
            is_numeric = any(NUMBER.match(cells[link]) for link in links)
            unused += [title] * (is_numeric and title != UNNAMED and not ZOO_WORDS.fullmatch(title))
            continue
        name, unit = meaning
        if QUANTITIES[name].units is SECONDS and links:
            name = "round trip" if _is_round_trip(file, name, title or file.corner, keys) else "latency"
        _refuse_thousands(file, name, cells)
        read: dict[str, float] = {}  # A large table repeats its cells, and exact arithmetic is slow.
        for link in links:
            if not np.isnan(values[name][link]):
                raise InputError(f"{_place(file, link)} gives its {name} twice; remove one of the two columns")
            if (cell := cells[link]) not in read:
                read[cell] = read_cell(file, link, name, cell, unit or _usual_unit(name, keys))
            values[name][link] = read[cell]
    return values, unused


def _quantity_in(title: str) -> str | None:
    return next((name for name, kind in QUANTITIES.items() if re.search(kind.words, spaced(title), re.I)), None)


def unit_of(cell: str) -> str:
    return NUMBER.sub("", cell, count=1).strip()


def _known_unit(word: str, units: Mapping[str, float]) -> str | None:
    """Letter case is free wherever the units have a lower-case form. But 100M is seldom a length."""
    return word if word in units else word.lower() if word.lower() in units and word != "M" else None


def quantity_of_unit(word: str) -> str | None:
    return next((name for name in list(QUANTITIES)[1:] if _known_unit(word, QUANTITIES[name].units)), None)


def _meaning(title: str) -> tuple[str, str | None] | None:
    """The quantity that a title names and its unit, if any, as in "Latency (ms)"."""
    if title == ZOO_SPEED:
        return "bandwidth", "bit/s"
    rest = re.sub(KNOWN_WORDS, "", spaced(title), flags=re.IGNORECASE).strip(" _-.,:()[]/").replace(" ", "")
    name = _quantity_in(title) or (quantity_of_unit(rest) if len(rest) > 1 and rest == title.strip("()[]") else None)
    if not name or rest.lower() == "min" or title.lower() == "pings":  # A minimum and not minutes, and a count.
        return None
    unit = _known_unit(rest.lower() if name == "distance" else rest, QUANTITIES[name].units)
    return (name, unit) if unit or not rest else None


def _meaning_without_title(
    file: GraphFile, cells: list[str], links: list[int], keys: NetworkKeys
) -> tuple[str, str | None] | None:
    """By a matrix's corner, the cells' units or network.unit. None if the cells only say that there is a link."""
    if meaning := _meaning(file.corner):
        return meaning
    if unit := next(filter(None, (unit_of(cells[link]) for link in links)), keys.unit):
        return quantity_of_unit(unit) or "latency", None
    if not links or is_adjacency(file, cells):
        return None
    raise InputError(
        f"{file.path} does not say what its numbers are, such as {cells[links[0]]}; set network.unit to ms, s or km "
        "say, and for times there and back also network.round_trip=true"
    )


def is_adjacency(file: GraphFile, cells: list[str]) -> bool:
    """Whether they are the entries of a matrix, and all are 1."""
    return file.declares_nodes and all(to_number(cell) == 1 for cell in set(cells))


def _usual_unit(name: str, keys: NetworkKeys) -> str | None:
    """That of a number for which the file gives none."""
    return {"distance": "km", "bandwidth": "B/s"}.get(name, keys.unit if keys.unit in SECONDS else None)


def _is_round_trip(file: GraphFile, name: str, title: str, keys: NetworkKeys) -> bool:
    if keys.round_trip is not None:
        return keys.round_trip
    words = f"{file.caption} {title}"
    if name == "latency" and _quantity_in(words) == "round trip" and not re.search(ONE_WAY, words, re.IGNORECASE):
        raise InputError(
            f"the title of {file.path} speaks of round trips; set network.round_trip=true to halve its times, "
            "or to false if they are one way"
        )
    return name == "round trip" and not re.search(ONE_WAY, title, re.IGNORECASE)


def _refuse_thousands(file: GraphFile, name: str, cells: list[str]) -> None:
    """1,250 is always in doubt. So is 1.250 beside decimal commas, or between semicolons if no cell settles it."""
    marked = [cell for cell in dict.fromkeys(cells) if "," in cell or "." in cell]
    found = list(filter(None, map(MAY_BE_THOUSANDS.match, marked)))
    has_commas = any("," in cell for cell in marked) or (file.delimiter == ";" and len(found) == len(marked))
    if found and has_commas:
        raise InputError(
            f"{_place(file, cells.index(found[0].string))}: its {name} of {found[0].string} may be a decimal or "
            "thousands; write decimals with a point, with no thousands separator, and commas between the cells"
        )


def read_cell(file: GraphFile, link: int, name: str, cell: str, unit: str | None) -> float:
    """`unit` is for a cell that has none of its own."""
    quantity = QUANTITIES[name]
    text = cell.replace(",", ".")
    if own := unit_of(text):
        text, unit = text.removesuffix(own), _known_unit(own, quantity.units) or own
    try:
        value = read_quantity(text + (unit or ""), quantity.units)
    except (ValueError, OverflowError):
        value = np.nan
    if not quantity.least <= value < 1e30:
        raise InputError(f"{_place(file, link)}: its {name} must be {quantity.wording}, not {cell!r}")
    if value and not unit:
        halving = ", and for times there and back also network.round_trip=true" * (name == "latency")
        raise InputError(
            f"{_place(file, link)}: its {name} of {cell} has no unit; set network.unit to ms or s say{halving}"
        )
    return value


def _place(file: GraphFile, link: int) -> str:
    sender, receiver = map(file.called, file.ends[link])
    return f"{file.path}: the link {sender} - {receiver}"
