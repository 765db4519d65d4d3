"""Chooses a table's label and features, and matches later files' columns to that choice."""

from dog_mpi.config.schema import Data
from dog_mpi.data.columns.schema import Column, Schema
from dog_mpi.data.columns.spelling import distinct_keys, folded
from dog_mpi.data.readers.table import ColumnKind, TableFile
from dog_mpi.errors import InputError, listing

LABEL_NAMES = ("label", "class", "target", "y")
NOT_CHOSEN = "not in data.columns"


def choose_schema(table: TableFile, *, per_site: bool = False) -> Schema:
    """From `per_site` rows nothing is learnt but the columns' kinds and, if the table goes by its header, not those."""
    options, by_header = table.options, table.by_header
    times = [table.find(name, "data.time") for name in options.time_columns]
    label = _label_place(table, times)
    if table.indexed and (options.columns or options.drop or options.categories):
        raise InputError("data.columns, data.drop and data.categories need named columns, which LIBSVM lacks")
    declared = {table.find(name, "data.categories"): levels for name, levels in options.categories.items()}
    dropped = {table.find(name, "data.drop"): "in data.drop" for name in options.drop}
    if options.split == "column" and options.split_column is not None:
        splitting = table.find(options.split_column, "data.split_column")
        dropped[splitting] = "it splits the rows"
        if by_header and splitting == label:
            raise InputError("privacy.epsilon cannot hold if the label decides a row's node; see data.split_column")
    dropped |= dict.fromkeys(times, "it is the clock")
    if label in times:
        raise InputError(f"data.time and the label are both the column {table.names[label]!r}; set data.label")
    if len(set(times)) < len(times):
        raise InputError("data.time names a column twice")
    chosen = None if options.columns is None else {table.find(name, "data.columns") for name in options.columns}

    def column(place: int, levels: list[str] | None, key: str) -> Column:
        name, levels = table.names[place], levels or table.levels(place)
        if levels and len(distinct_keys(levels)) < len(levels):
            raise InputError(f"{table.path}: the values declared for {name!r} repeat")
        if not levels and per_site:
            raise InputError(f"{table.path}: the column {name!r} holds words; list them in {key}")
        return Column(name, list(levels or []), "refuse" if levels else "add")

    has_words = options.classes or table.levels(label) or table.kind(label, as_label=True) is not ColumnKind.NUMBER
    label_column = column(label, options.classes, "data.classes") if has_words else Column(table.names[label])
    label_column.style = None if has_words or by_header else table.number_style(label)
    schema = Schema(
        [], [], label_column, dict(table.hidden), missing_values=options.missing_values, by_header=by_header
    )
    schema.groups = options.sites if options.split == "column" else None
    for place, name in enumerate(table.names):
        if place == label:
            continue
        kind = ColumnKind.CATEGORY if place in declared else table.kind(place)
        if place in dropped or (chosen is not None and place not in chosen):
            schema.left_out[name] = dropped.get(place, NOT_CHOSEN)
        elif kind is ColumnKind.CATEGORY:
            schema.categories.append(column(place, declared.get(place), "data.categories"))
        elif kind is ColumnKind.NUMBER or chosen is not None:
            schema.numbers.append(name)
        else:
            schema.left_out[name] = kind.value + ", going by the header" * by_header
    if not (schema.numbers or schema.categories or table.indexed):
        reasons = listing(f"{name}: {reason}" for name, reason in schema.left_out.items())
        raise InputError(
            f"{table.path} has no feature beside the label {schema.label.name!r} ({reasons or 'one column'})"
        )
    if table.indexed and by_header:
        schema.indices = _stated_indices(options)
    return schema


def _stated_indices(options: Data) -> tuple[int, int]:
    if options.features is None:
        raise InputError("under privacy.epsilon, LIBSVM files need data.features: one row could set the width")
    first = 1 if options.first_index is None else options.first_index
    return first, first + options.features


def _label_place(table: TableFile, times: list[int]) -> int:
    if table.options.label is not None:
        return table.find(table.options.label, "data.label")
    if not table.has_names:
        raise InputError(f"{table.path} has no header; set data.label to the label's position: 0 first, -1 last")
    usual = [place for name in LABEL_NAMES if (place := table.named(name)) is not None]
    if usual and not table.label_is_last:
        return usual[0]
    for place in reversed(range(len(table.names))):
        if place not in times and table.kind(place, as_label=True) not in (ColumnKind.EMPTY, ColumnKind.NAME):
            return place
    return 0


def label_doubt(table: TableFile, schema: Schema) -> str | None:
    """Why a label that was chosen by its name may be a feature, if it may. It goes by the columns and by no value."""
    label, options = schema.label.name, table.options
    if options.label is not None or (place := table.named(label)) is None:
        return None
    if options.columns is None:
        others = {*schema.numbers, *(column.name for column in schema.categories if column.unknown == "add")}
    elif place in map(table.named, options.columns):
        others = {name for name, reason in schema.left_out.items() if reason == NOT_CHOSEN}
    else:
        return None
    if not (later := [name for name in table.names[place + 1 :] if name in others]):
        return None
    is_coordinate = folded(label) == "y" and table.named("x") == place - 1
    if is_coordinate or (folded(label), folded(later[-1])) == ("class", "target"):
        return f"{table.path}: the label may be {label!r} or {later[-1]!r}; set data.label"
    return None


def match_columns(table: TableFile, schema: Schema, wanted: list[str], model: str) -> list[int]:
    """The places of the wanted columns, which may stand in any order. `model` names what the schema came from."""
    places = [table.named(name) for name in wanted]
    if None in places:
        raise InputError(f"{table.path} lacks the column {wanted[places.index(None)]!r}, which {model} has")
    known = {*places, *map(table.named, schema.left_out)}
    for place, name in enumerate(table.names):
        if place not in known and table.kind(place) in (ColumnKind.NUMBER, ColumnKind.CATEGORY):
            raise InputError(f"{table.path} has the column {name!r}, which {model} lacks")
    return [place for place in places if place is not None]
