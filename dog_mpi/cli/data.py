"""`split` and `fetch`, which need no MPI."""

from argparse import Namespace
from pathlib import Path

from dog_mpi.cli.arguments import one_path, required_path
from dog_mpi.cli.printout import shown_path, tabulate
from dog_mpi.config.load import load_config
from dog_mpi.config.paths import absolute
from dog_mpi.config.resolve import resolve
from dog_mpi.errors import InputError, listing
from dog_mpi.support.units import counted


def split(arguments: Namespace) -> None:
    from dog_mpi.data.shards.staging import make_shards
    from dog_mpi.results.earlier_run import EarlierRun
    from dog_mpi.support.files import writing

    given = load_config(one_path(arguments), arguments.overrides)
    config, out = resolve(given), Path(absolute(arguments.out))
    if config.data.source != "file" or config.data.has_node_files or given.nodes is None:
        raise InputError("split needs data.path, the file to deal, and nodes")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty; choose another --out")
    earlier = EarlierRun(config.start_from).preparation.extended(config.data, None) if config.start_from else None
    with writing(str(out)):
        out.parent.mkdir(parents=True, exist_ok=True)
        trained = earlier and earlier.schema_for(config.data, config.nodes)
        manifest = make_shards(out, config.data, config.nodes, config.seed, trained, refuse_doubt=not trained)
    schema = manifest.schema
    lines = [
        ("columns", f"{schema.width:,} indexed features" if schema.indices else listing(schema.feature_names())),
        ("label", schema.label.name),
        ("left out", listing(f"{name} ({reason})" for name, reason in schema.left_out.items()) or "none"),
        ("dropped rows", f"{manifest.dropped_rows:,}"),
        ("longest shard", counted(manifest.longest, "row")),
        (
            "run on it with",
            f"data.path={shown_path(out)}" + f" data.tick={config.data.tick or '1h'}" * bool(config.data.time),
        ),
    ]
    print(
        tabulate(f"{counted(manifest.rows, 'row')} for {counted(manifest.nodes, 'node')}, {config.data.split}", lines)
    )


def fetch(arguments: Namespace) -> None:
    from dog_mpi.data import fetch

    name = str(required_path(arguments, "a data set's name")).lower()
    if name in fetch.BY_HAND:
        target = arguments.out / fetch.BY_HAND[name]
        print(f"Get {name} by hand from {fetch.BY_HAND_PAGE}, unpack it, and save it as {target}")
    elif name in fetch.ARCHIVES:
        print(*fetch.fetch(name, arguments.out, arguments.url, arguments.sha256), sep="\n")
    else:
        raise InputError(f"fetch knows {listing([*fetch.ARCHIVES, *fetch.BY_HAND])}, not {name!r}")
