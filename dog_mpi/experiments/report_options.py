"""What the user may choose about a report: under `report` in a sweep's file, by flags, or from Python."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from dog_mpi.config.keys import untyped
from dog_mpi.config.schema import Count
from dog_mpi.errors import InputError, listing, suggestion
from dog_mpi.results.costs import COSTS, SIZES
from dog_mpi.results.curves import MEASURES, X_AXES, chosen
from dog_mpi.results.targets import target_value

LISTS = ("baseline", "measure", "x")


class ReportOptions(Struct, omit_defaults=True):
    baseline: list[str] = []  # Methods, of which the best counts. By default, those that send nothing.
    measure: list[str] = []  # By default, all that the runs recorded.
    x: list[str] = []
    log: Literal["none", "x", "y", "xy"] | None = None  # By default, whatever suits the values.
    window: Count | None = None  # In rounds.
    labels: dict[str, str] = {}  # For a name, the text that stands for it; $...$ is mathematics.
    width: Annotated[float, Meta(ge=2, le=30)] | None = None  # In inches.
    target: str | None = None  # Such as 0.3 or 85%.

    @property
    def asks_for_costs(self) -> bool:
        return bool(COSTS.keys() & self.measure or SIZES.keys() & self.x)

    def overridden_by(self, other: "ReportOptions") -> "ReportOptions":
        labels = {"labels": self.labels | other.labels}
        return msgspec.convert(msgspec.to_builtins(self) | msgspec.to_builtins(other) | labels, ReportOptions)


def read_report_options(given: Mapping[str, object]) -> ReportOptions:
    content: dict[str, object] = {}
    for key, value in given.items():
        if key not in ReportOptions.__struct_fields__:
            raise InputError(f"the report has no option {key!r}{suggestion(key, ReportOptions.__struct_fields__)}")
        if key in LISTS and value is not None:
            content[key] = [str(one) for one in (value if isinstance(value, list | tuple) else [value])]
        elif key == "labels" and isinstance(value, Mapping):
            content[key] = {str(name): str(text) for name, text in value.items()}
        elif key == "target" and value is not None:
            content[key] = str(value)
            target_value(str(value))
        elif value is not None:
            content[key] = untyped(value)
    try:
        options = msgspec.convert(content, ReportOptions)
    except msgspec.ValidationError as error:
        raise InputError(f"the report's options: {error}") from None
    measures = ChainMap[str, Any](COSTS, MEASURES)
    options.measure = list(dict.fromkeys(chosen(word, measures, "the measure") for word in options.measure))
    options.x = list(dict.fromkeys(chosen(word, X_AXES | SIZES, "the x axis") for word in options.x))
    if options.measure and COSTS.keys() >= set(options.measure) and X_AXES.keys() & options.x:
        raise InputError(f"{options.measure[0]} has one value for a whole run, so x must be one of {listing(SIZES)}")
    for text in options.labels.values():
        _check_mathematics(text)
    return options


def _check_mathematics(label: str) -> None:
    """What Matplotlib accepts holds no LaTeX command that reads a file or runs a program."""
    if "$" in label:
        from matplotlib.mathtext import MathTextParser

        try:
            MathTextParser("path").parse(label)
        except ValueError as error:
            reason = str(error).strip().splitlines()[-1]
            raise InputError(rf"the label {label!r} is not valid mathematics (a dollar is \$): {reason}") from None
