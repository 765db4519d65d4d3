"""Makes new data fit the columns, classes and scaling that a model was trained with."""

from typing import NamedTuple

from msgspec.structs import replace

from dog_mpi.config.schema import Data
from dog_mpi.data.columns.growth import Growth, new_features, places_among, with_more_levels
from dog_mpi.data.columns.labels import Labels, choose_labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Column, Schema, Unscaled
from dog_mpi.data.columns.spelling import canonical_among, distinct_keys, folded
from dog_mpi.errors import InputError, listing


class Preparation(NamedTuple):
    """How a finished or stopped run prepared its data."""

    folder: str
    schema: Schema | None
    labels: Labels
    scaling: Scaling
    nodes: int
    is_per_node: bool  # Whether each node scaled by its own rows. Their figures are then not in `scaling`.
    has_own_units: bool  # Whether some sites depart from `scaling`, in the columns in which they have another unit.
    growth: Growth = Growth()  # What `extended` has added.

    def extended(self, options: Data, kind: str | None) -> "Preparation":
        """With the further classes and categories that the keys list. `kind` is the loss's kind of label, if known."""
        longer = self._with_more_categories(options)._with_more_classes(options, kind)
        longer._check_keys(options, kind or longer.labels.kind)
        return longer

    def _with_more_categories(self, options: Data) -> "Preparation":
        if self.schema is None:
            return self
        given = {folded(name): values for name, values in options.categories.items()}
        columns = [with_more_levels(one, given.get(folded(one.name), [])) or one for one in self.schema.categories]
        growth = new_features(self.schema, schema := replace(self.schema, categories=columns))
        return self._replace(schema=schema, scaling=growth.scaling(self.scaling), growth=growth)

    def _with_more_classes(self, options: Data, kind: str | None) -> "Preparation":
        before, classes = self.labels, options.classes or []
        if "numbers" in (kind, before.kind) or not (places := places_among(before.classes, classes)):
            return self
        is_binary = before.kind == "binary"
        had_two, positive = is_binary and len(before.classes) == 2, before.classes[before.positive]
        kind = kind or ("classes" if had_two and options.positive is None else before.kind)
        if kind != before.kind and not had_two:
            return self
        if had_two and kind == "binary" and options.positive is None:
            raise InputError(
                f"start_from: data.classes lists {len(classes)} classes, and this loss takes two. Set "
                f"loss.name=softmax, which goes on from the models of {self.folder}, or data.positive={positive} for "
                "that class against the rest"
            )
        label = Column(self.schema.label.name if self.schema else "data.classes", classes, style=before.style)
        if len(distinct_keys(classes)) < len(classes):
            raise InputError("the values of data.classes repeat")
        labels = choose_labels(kind, replace(options, positive=positive), label, None)
        growth = self.growth
        if kind == "classes":
            growth = replace(growth, classes=places, positive=before.positive if is_binary else None)
        return self._replace(schema=self.schema and replace(self.schema, label=label), labels=labels, growth=growth)

    def _check_keys(self, options: Data, kind: str) -> None:
        """Keys that are left out follow the earlier run; those that are given must agree with it."""
        labels = self.labels
        if kind != labels.kind:
            raise InputError(f"start_from: the loss of {self.folder} took {labels.kind} labels, and this one {kind}")
        key = canonical_among(labels.classes)
        if options.classes and kind != "numbers" and distinct_keys(options.classes) != distinct_keys(labels.classes):
            raise self._mismatch("data.classes", f"the classes {listing(labels.classes)}; a list may only grow")
        positive = labels.classes[labels.positive] if kind == "binary" else options.positive
        if options.positive is not None and key(options.positive) != key(positive):
            raise self._mismatch("data.positive", f"the positive class {positive!r}")
        if options.source in ("file", "shards"):
            self._check_columns(options, self._file_schema())
            if options.standardize == "node" and not self.is_per_node:
                raise self._mismatch("data.standardize=node", "models for features that all nodes scale alike")
        elif self.is_per_node or not self.scaling.changes_nothing:
            raise InputError(f"start_from: {self.folder} scaled its features, which only files can follow")

    def overrules(self, options: Data) -> bool:
        """Whether its scaling or intercept goes on although these keys ask for another, or for none."""
        if self.is_per_node and options.standardize != "node":
            return True
        is_centred = self.scaling.centre is not None
        return (is_centred and not options.standardize) or (self.scaling.intercept and not options.intercept)

    def _file_schema(self) -> Schema:
        if self.schema is None:
            raise InputError(f"start_from: {self.folder} did not read files, so it has no columns to match")
        return self.schema

    def _check_columns(self, options: Data, schema: Schema) -> None:
        def names(given: list[str]) -> set[str]:
            return {folded(name) for name in given if not name.lstrip("-").isdecimal()}  # Others may be positions.

        columns = [*schema.numbers, *(column.name for column in schema.categories)]
        if options.label is not None and names([options.label]) - names([schema.label.name]):
            raise self._mismatch("data.label", f"the label {schema.label.name!r}")
        if dropped := names(options.drop) & names(columns):
            raise self._mismatch("data.drop", f"the feature {min(dropped)!r}")
        chosen = names(options.columns or []) - names([schema.label.name, *options.time_columns])
        if chosen and chosen != names(columns):
            raise self._mismatch("data.columns", f"the columns {listing(columns)}")
        levels = {folded(column.name): distinct_keys(column.levels or []) for column in schema.categories}
        for name, values in options.categories.items():
            if folded(name) in names(columns) and not distinct_keys(values) <= levels.get(folded(name), set()):
                raise self._mismatch(
                    "data.categories", f"other values, or numbers, in the column {name!r}; a list may only grow"
                )

    def _mismatch(self, key: str, what: str) -> InputError:
        return InputError(f"start_from: {key} does not fit {self.folder}, which has {what}")

    def schema_for(self, options: Data, nodes: int) -> Schema:
        """For reading the new files."""
        schema = closed_schema(self._file_schema())
        schema.left_out = schema.left_out | dict.fromkeys(options.drop, "in data.drop")
        schema.missing_values = options.missing_values or schema.missing_values
        if options.split == "column" and (options.sites or len(schema.groups or []) == self.nodes != nodes):
            schema.groups = options.sites  # Without that key, the rows show which sites there are now.
        return schema

    def unscaled_columns(self) -> dict[str, Unscaled]:
        return self._file_schema().unscaled or {}

    def labels_for(self, schema: Schema, seen: list[float] | None) -> Labels:
        """The earlier classes, with what stands for each in shards that have this schema and these labels."""
        earlier = self._file_schema()
        if schema.indices != earlier.indices or _folded_features(schema) != _folded_features(earlier):
            differing = set(_folded_features(schema)) ^ set(_folded_features(earlier))
            raise InputError(
                f"start_from: the shards and {self.folder} differ in {listing(sorted(differing)) or 'their columns'}; "
                "give start_from to `split` too"
            )
        labels, levels = self.labels, schema.label.levels
        if levels != earlier.label.levels:
            if levels is None or earlier.label.levels is None:
                raise InputError(f"start_from: only one of the shards and {self.folder} has words for labels")
            key = canonical_among(labels.classes)
            codes = {key(level): float(code) for code, level in enumerate(levels)}
            stored = [codes.get(key(name), -1.0 - place) for place, name in enumerate(labels.classes)]
            labels = replace(labels, stored=stored)
        check_labels_known(labels, seen, "data.path", self.folder)
        return labels


def _folded_features(schema: Schema) -> list[str]:
    return [] if schema.indices else list(map(folded, schema.feature_names()))


def closed_schema(schema: Schema) -> Schema:
    """One that learns no new value: a new category has no weight and is ignored, and a new class is refused."""
    categories = [
        replace(column, unknown="refuse" if column.unknown == "refuse" else "ignore") for column in schema.categories
    ]
    return replace(
        schema, categories=categories, label=replace(schema.label, unknown="refuse"), clock=None, unscaled=None
    )


def check_labels_known(labels: Labels, seen: list[float] | None, key: str, trained_on: str) -> None:
    if labels.classes and (seen is None or not set(seen) <= set(labels.stored)):
        raise InputError(f"{key} has labels that {trained_on} ({listing(labels.classes)}) lacks; see data.classes")
