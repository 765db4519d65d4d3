"""The keys that say where the samples come from."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dog_mpi.config.schema.base import NonNegative, OnlyWith, Positive, Section, Share, Trait, Whole, as_list

MAX_FEATURES = 10_000_000
MAX_LABEL_DELAY = 10_000_000
SYNTHETIC_ROUNDS = 2000
SYNTHETIC_FEATURES = 10

SourceName = Literal["synthetic", "drift", "file", "shards", "python", "own-loop"]
TableFormat = Literal["csv", "arff", "libsvm", "parquet", "numpy"]
SplitName = Literal["round-robin", "random", "cluster", "dirichlet", "dirichlet-equal", "column"]
SPLITS_BY_CONTENT = ("cluster", "dirichlet", "dirichlet-equal")
SHUFFLING_SPLITS = ("random", "dirichlet-equal")  # The others leave a node's rows in the order of the file.

SHAPES_SHARDS = Trait.SETTING | Trait.SHARDS
ONLY_FILES = OnlyWith("data.source", "file")
ONLY_STREAMS = OnlyWith("data.source", "python")
ONLY_DRIFT = OnlyWith("data.source", "drift")


class Data(Section):
    """Where the samples come from, and how files are read, scaled and dealt to nodes."""

    traits = Trait.SETTING

    source: Annotated[SourceName | None, "where samples come from; by default it follows from path or stream"] = None
    batch: Annotated[Annotated[int, Meta(ge=1, le=10**6)], "samples for each node in each round"] = 1
    passes: Annotated[
        Annotated[int, Meta(ge=1, le=10**6)], "files: how often a node goes through its rows; later passes shuffle them"
    ] = 1
    features: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_FEATURES)] | None,
        "synthetic, drift: 10 by default; LIBSVM: the width, if fixed",
        SHAPES_SHARDS,
    ] = None
    first_index: Annotated[
        Annotated[int, Meta(ge=0, le=1)] | None,
        "LIBSVM: the first feature's index; by default 1, unless a row has index 0",
        SHAPES_SHARDS,
        ONLY_FILES,
    ] = None
    beta: Annotated[Share, "synthetic: weight of the adversarial part", OnlyWith("data.source", "synthetic")] = 0.1
    variance: Annotated[
        NonNegative,
        "synthetic: variance of the stochastic part; drift: that of the noise in numeric labels",
        OnlyWith("data.source", "synthetic", "drift"),
    ] = 1.0
    path_length: Annotated[NonNegative, "drift: M, how far the best model moves in the whole run", ONLY_DRIFT] = 10.0
    jumps: Annotated[
        Annotated[int, Meta(ge=0, le=10**6)], "drift: it moves in this many jumps; with 0, in every round", ONLY_DRIFT
    ] = 0
    heterogeneity: Annotated[Share, "drift: how unlike the nodes are, from 0 to 1", ONLY_DRIFT] = 0.0
    path: Annotated[
        str | list[str] | None,
        "a file, a list of files, a folder of shards, or one file for each node, as in site-{node}.csv",
        Trait.SETTING | Trait.FREE,
    ] = None
    sites: Annotated[
        list[str] | None,
        "each node's site: it stands for {node}, or is a value of data.split_column; start_from goes by these names",
        SHAPES_SHARDS,
    ] = None
    test: Annotated[
        str | list[str] | None,
        "held-out file, or pattern with {node}, on which the final models are scored",
        Trait.SETTING | Trait.FREE,
    ] = None
    validation: Annotated[
        Annotated[float, Meta(ge=0, le=0.9)], "files: the share of each node's rows to hold out, in place of data.test"
    ] = 0.0
    format: Annotated[TableFormat | None, "by default from the file's name and first line", SHAPES_SHARDS] = None
    encoding: Annotated[str, "of text files, such as utf-16 or cp1252", SHAPES_SHARDS] = "utf-8-sig"
    delimiter: Annotated[str | None, "CSV: one character, tab or space; found by default", SHAPES_SHARDS] = None
    decimal: Annotated[Literal["point", "comma"] | None, "CSV: the decimal mark; found by default", SHAPES_SHARDS] = (
        None
    )
    header: Annotated[bool | None, "CSV: whether the first row holds names; found by default", SHAPES_SHARDS] = None
    skip_rows: Annotated[Whole, "CSV: lines to pass over at the top", SHAPES_SHARDS] = 0
    label: Annotated[
        str | None, "the label's column: a name, or a position from 0 (-1 is the last)", SHAPES_SHARDS, ONLY_FILES
    ] = None
    positive: Annotated[
        str | None,
        "the label that counts as +1",
        Trait.SETTING | Trait.LEARNER,
        OnlyWith("data.source", "file", "shards", "python"),
    ] = None
    classes: Annotated[
        list[str] | None, "all labels; needed for words in {node} files", SHAPES_SHARDS | Trait.LEARNER
    ] = None
    columns: Annotated[
        list[str] | None, "the feature columns; by default all but time stamps and row names", SHAPES_SHARDS, ONLY_FILES
    ] = None
    drop: Annotated[list[str], "columns to leave out", SHAPES_SHARDS, ONLY_FILES] = []
    categories: Annotated[
        dict[str, list[str]], "column: its values, to be one-hot; needed in {node} files", SHAPES_SHARDS, ONLY_FILES
    ] = {}
    missing: Annotated[Literal["error", "drop", "mean", "zero"], "what to do with missing values", SHAPES_SHARDS] = (
        "error"
    )
    missing_values: Annotated[
        list[str], "your own words or numbers for a missing value, such as [-999, unknown]", SHAPES_SHARDS, ONLY_FILES
    ] = []
    keep_unlabelled: Annotated[
        bool, "a row without a label is predicted and not learnt; false leaves it to data.missing", SHAPES_SHARDS
    ] = True
    time: Annotated[
        str | list[str] | None,
        "the column of time stamps that puts all nodes on one clock, or several, such as [date, time]",
        SHAPES_SHARDS,
    ] = None
    time_format: Annotated[
        str | None, "of data.time, as for strptime, unless it is ISO 8601 or numbers", SHAPES_SHARDS, ONLY_FILES
    ] = None
    tick: Annotated[str | None, "the length of a round on that clock, such as 30s, 15min, 1h or 1d"] = None
    label_delay: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_LABEL_DELAY)] | str | None,
        "a label is learnt so many rounds after its row was predicted; with data.tick also a time, such as 6h",
    ] = None
    standardize: Annotated[
        bool | Literal["node"],
        "files: scale features to mean 0 and deviation 1 over all nodes or, with node, over each node's own rows",
        OnlyWith("data.source", "file", "shards"),
    ] = True
    check_sites: Annotated[
        bool,
        "{node} files: keep a site's wild value or other unit from harming the others; false takes all as it is",
        Trait.SETTING | Trait.FREE,
    ] = True
    intercept: Annotated[bool, "files: append a constant feature", OnlyWith("data.source", "file", "shards")] = True
    split: Annotated[SplitName, "how one file's rows are dealt to nodes", SHAPES_SHARDS, ONLY_FILES] = "round-robin"
    stochastic_share: Annotated[
        Share, "cluster split: the share of rows dealt at random", SHAPES_SHARDS, OnlyWith("data.split", "cluster")
    ] = 0.8
    alpha: Annotated[
        Positive,
        "dirichlet splits: smaller gives more label skew",
        SHAPES_SHARDS,
        OnlyWith("data.split", "dirichlet", "dirichlet-equal"),
    ] = 0.5
    split_column: Annotated[
        str | None, "column split: each of its values goes to one node", SHAPES_SHARDS, OnlyWith("data.split", "column")
    ] = None
    cache: Annotated[
        str | None, "folder for staged shards, shared by all ranks; ~/.cache/dog_mpi by default", Trait.FREE
    ] = None
    cache_gigabytes: Annotated[
        NonNegative | None, "beyond this size, the shards that were used longest ago go; null for no limit", Trait.FREE
    ] = 20.0
    stream: Annotated[str | None, "module:function that takes a node and yields (features, label)"] = None
    replayable: Annotated[bool, "stream: calling it again gives the same samples", ONLY_STREAMS] = False
    options: Annotated[dict[str, Any], "stream: further arguments", ONLY_STREAMS] = {}

    @property
    def paths(self) -> list[str]:
        return as_list(self.path)

    @property
    def time_columns(self) -> list[str]:
        return as_list(self.time)

    @property
    def is_generated(self) -> bool:
        """Whether the samples are drawn from the seed."""
        return self.source in ("synthetic", "drift")

    @property
    def generated_features(self) -> int:
        return self.features or SYNTHETIC_FEATURES

    @property
    def is_per_site(self) -> bool:
        return self.has_node_files or self.source == "python"

    @property
    def has_node_test_files(self) -> bool:
        return any("{node" in path for path in as_list(self.test))

    @property
    def has_node_files(self) -> bool:
        return any("{node" in path for path in self.paths)
