"""The table of keys that cannot go together. A new refusal is one row, and the first row that applies is raised.

What only a file, a graph or a plugin can show is refused where that is made. What an algorithm does not allow, it says
itself in `sound_with`.
"""

from typing import Literal, NamedTuple, get_args

from dog_mpi.config.keys import CONVEX_MODELS
from dog_mpi.config.schema import Config
from dog_mpi.config.schema.data import SPLITS_BY_CONTENT
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.units import counted

NOT_REPLAYABLE = "a comparator needs a second look at the samples, and data.replayable is false"
NO_STORED_ROWS = "needs data from files; generated data and Python streams have no stored rows to"
DISCLOSURE = "from which a site's samples can be recovered; read docs/privacy.md, then set regret.allow_disclosure=true"
WITHOUT_NOISE = "which gives every node statistics of the rows, without noise"
PUBLIC_SCALING = "scale the features by public figures, and set data.standardize=false"


# What a row holds for, from the widest to the narrowest. A config that is refused only as a run still serves `split`
# and `graph`, and its sweep makes the other runs. Keys that a release has accepted are refused only in new runs, so
# that its stored runs resume.
Scope = Literal["configs", "runs", "new runs"]


class Refusal(NamedTuple):
    applies: object
    message: str
    scope: Scope = "configs"


def refuse_conflicts(config: Config, among: Scope = "configs") -> None:
    """The config's source must be named. Rows that need the number of nodes wait until it is known."""
    narrowness = get_args(Scope).index
    for applies, message, scope in _table(config):
        if applies and narrowness(scope) <= narrowness(among):
            raise InputError(message)


def _table(config: Config) -> list[Refusal]:
    data, topology, network, regret = config.data, config.topology, config.network, config.regret
    nodes, liars, sites, step = config.nodes or 0, config.liars.nodes, config.data.sites or [], config.step
    has_files, is_private = data.source in ("file", "shards"), config.privacy.epsilon is not None
    fits_privately = is_private and has_files and config.start_from is None
    trace, domain = config.output.trace, config.domain
    has_diameter = domain.diameter if is_plugin(domain.name) else domain.name != "none"
    return [
        # The source.
        Refusal(
            data.source == "own-loop",
            "data.source=own-loop marks the config of a training script that called dog_mpi.decentralize, and only "
            "that script has the module and the data; run it again",
            scope="runs",
        ),
        Refusal(has_files and not data.path, f"data.source={data.source} needs data.path"),
        Refusal(data.source == "python" and not data.stream, "data.source=python needs data.stream=module:function"),
        Refusal(
            (data.stream and data.path) or (data.is_generated and (data.stream or data.path)),
            "data.source, data.path and data.stream name different sources; keep one",
        ),
        Refusal(
            data.source == "shards" and len(data.paths) > 1,
            f"data.path takes several files, but only one folder of shards such as {next(iter(data.paths), '')}",
        ),
        # The number of nodes.
        Refusal(
            config.nodes_per_rank and nodes,
            f"nodes_per_rank stands in place of nodes, but this run already has nodes={nodes}; "
            "leave one out, or set it to null",
        ),
        Refusal(
            config.nodes_per_rank and (data.sites or data.source == "shards"),
            f"{'data.sites' if data.sites else 'a folder of shards'} fixes the nodes, so leave nodes_per_rank out",
        ),
        # Dealing rows to nodes.
        Refusal(
            data.has_node_files and data.split != "round-robin",
            f"data.split={data.split} deals one file; with {{node}} in data.path each node has its own",
        ),
        Refusal(data.split == "column" and data.split_column is None, "data.split=column needs data.split_column"),
        Refusal(
            data.sites is not None and not (data.is_per_site or data.split == "column" or data.source == "shards"),
            "data.sites needs {node} in data.path, a table or stream for each site, or data.split=column",
        ),
        Refusal(
            data.sites is not None and nodes and nodes != len(sites),
            f"data.sites lists {counted(len(sites), 'site')}, and the run has {counted(nodes, 'node')}; "
            "leave nodes out, or set nodes=null",
        ),
        Refusal(
            len({site.casefold().strip().lstrip("0") for site in sites}) < len(sites), "data.sites lists a site twice"
        ),
        # The clock, and late labels.
        Refusal(
            (data.time or data.tick) and not has_files,
            "data.time and data.tick need data from files; a Python stream yields None to sit a round out",
        ),
        Refusal(
            data.tick and not data.time and data.source == "file",
            "data.tick needs data.time, the column of time stamps",
        ),
        Refusal(
            data.time and data.tick is None,
            "data.time needs data.tick, the length of a round, such as 1h",
            scope="runs",
        ),
        Refusal(
            data.tick and data.batch > 1, "with data.tick, a node's rows in a tick are its batch; leave data.batch at 1"
        ),
        Refusal(
            data.label_delay and config.scoring == "after-update",
            "scoring=after-update needs each label in its own round, so it cannot go with data.label_delay",
        ),
        # Passes, and held-out rows.
        Refusal(data.passes > 1 and not has_files, f"data.passes {NO_STORED_ROWS} shuffle"),
        Refusal(
            data.passes > 1 and data.tick,
            "data.passes cannot go with data.tick: on a clock, a row is played once, at its own time",
        ),
        Refusal(data.test and not has_files, "data.test needs training data from files, whose columns it follows"),
        Refusal(data.validation and not has_files, f"data.validation {NO_STORED_ROWS} hold out"),
        Refusal(
            data.validation and data.test,
            "a run has one held-out set, so data.test and data.validation cannot go together; "
            "tune with data.validation and data.test=null, then run again with data.test",
        ),
        Refusal(
            data.validation and data.tick,
            "data.validation cannot go with data.tick: the models would learn from the rows just before and after "
            "each held-out one, which flatters its score; put the latest rows in a file for data.test",
        ),
        Refusal(
            config.output.test_every and not (data.test or data.validation),
            "output.test_every scores held-out rows, so it needs data.test or data.validation",
            scope="runs",
        ),
        # The graph and the network.
        Refusal(
            (topology.name == "file") != bool(topology.path),
            "a graph from a file needs both topology.name=file and topology.path",
        ),
        Refusal(
            topology.name != "file" and (topology.directed or topology.weights == "file"),
            "topology.directed and topology.weights=file need topology.name=file",
        ),
        Refusal(
            topology.name == "spanning-tree" and not network.path,
            "topology.name=spanning-tree needs network.path, the physical network that it is built from",
        ),
        *(
            Refusal(
                getattr(network, key) is not None and not network.path,
                f"network.{key} describes a file, and so needs network.path",
            )
            for key in ("format", "header", "unit", "round_trip", "estimate_places")
        ),
        *(
            Refusal(
                nodes and nodes != len(values),
                f"network.{key} lists {counted(len(values), 'value')}, and the run has {counted(nodes, 'node')}; "
                "give one for each node, or a single value without brackets",
            )
            for key in ("compute", "access")
            if isinstance(values := getattr(network, key), list)
        ),
        Refusal(
            nodes and (network.server or 0) >= nodes,
            f"network.server={network.server} is no node; they are numbered from 0 to {nodes - 1}",
        ),
        # Liars.
        Refusal(
            nodes and max(liars, default=0) >= nodes,
            f"liars.nodes has {max(liars, default=0)}, which is no node; they are numbered from 0 to {nodes - 1}",
        ),
        Refusal(
            nodes and len(liars) == nodes,
            "liars.nodes lists every node, but the results cover only the honest ones; leave one out",
        ),
        # The step.
        Refusal(
            step.schedule == "theory" and step.optimizer != "sgd",
            f"step.schedule=theory finds the best step for plain gradients, which does not suit "
            f"step.optimizer={step.optimizer}; use another schedule",
            scope="runs",
        ),
        Refusal(
            step.schedule == "theory" and (None in (step.G, step.sigma) or (step.R is None and not has_diameter)),
            "step.schedule=theory needs step.G, step.sigma and step.R; a run's summary estimates them",
            scope="runs",
        ),
        Refusal(
            step.schedule == "theory" and step.M is None and len(regret.budgets) > 1,
            "step.schedule=theory needs step.M when regret.path_budget lists several",
            scope="runs",
        ),
        # Regret.
        Refusal(
            regret.budgets and config.loss.l2 == 0,
            "regret.path_budget needs loss.l2 > 0: the certified gap rests on strong convexity",
        ),
        Refusal(
            config.shields_samples and regret.budgets,
            f"dynamic regret shows rank 0 sums over single rounds, {DISCLOSURE}",
        ),
        Refusal(
            config.shields_samples and regret.global_loss,
            f"global regret shows every rank all nodes' models, and rank 0 their losses in each round, {DISCLOSURE}",
        ),
        Refusal(
            config.shields_samples and regret.comparator,
            f"regret.comparator shows rank 0 the losses of models of its own choice, {DISCLOSURE}",
        ),
        Refusal(
            any(regret.budgets) and config.domain.name != "none",
            "regret.path_budget cannot be solved on a domain: its solver and its certified gap assume that the "
            "comparators are unconstrained. Give a path of your own in regret.comparator",
        ),
        Refusal(
            regret.independent_draws and data.source != "synthetic",
            "regret.independent_draws needs synthetic data, which can be drawn afresh",
        ),
        Refusal(
            regret.path_budget and config.model.name not in CONVEX_MODELS,
            "regret.path_budget needs model.name=linear or fourier, whose Hessians its solver knows. Give a path of "
            "your own in regret.comparator",
            scope="runs",
        ),
        *(
            Refusal(
                getattr(regret, key) and data.stream and not data.replayable,
                f"regret.{key}: {NOT_REPLAYABLE}",
                scope="runs",
            )
            for key in ("global_loss", "comparator")
        ),
        # The timeline.
        Refusal(
            trace and (len(trace) != 2 or trace[0] > trace[1]),
            "output.trace takes its first round and then its last, as in [100, 200]",
        ),
        Refusal(
            trace and config.shields_samples,
            "output.trace shows rank 0 how long each site worked in single rounds, which tells when it had samples; "
            "read docs/privacy.md, then set regret.allow_disclosure=true",
        ),
        # Privacy.
        *(
            Refusal(
                value and not config.privacy.report_losses,
                f"{key} reports losses to rank 0, which privacy.report_losses=false forbids",
            )
            for key, value in {
                "regret.path_budget": regret.budgets,
                "regret.global_loss": regret.global_loss,
                "regret.comparator": regret.comparator,
                "data.test": data.test,
                "data.validation": data.validation,
            }.items()
        ),
        Refusal(
            fits_privately and data.standardize == "node",
            "privacy.epsilon cannot hold with data.standardize=node, by which one row changes all other samples of "
            f"its node; {PUBLIC_SCALING}",
        ),
        Refusal(
            fits_privately and data.standardize,
            f"privacy.epsilon cannot hold with data.standardize, {WITHOUT_NOISE}; {PUBLIC_SCALING}",
        ),
        Refusal(
            fits_privately and data.missing == "mean",
            f"privacy.epsilon cannot hold with data.missing=mean, {WITHOUT_NOISE}; use data.missing=zero",
        ),
        Refusal(
            is_private and config.loss.class_weights == "balanced",
            f"privacy.epsilon cannot hold with loss.class_weights=balanced, {WITHOUT_NOISE}; give each class's weight",
        ),
        Refusal(
            is_private and data.source == "file" and data.split in SPLITS_BY_CONTENT,
            f"privacy.epsilon cannot hold with data.split={data.split}, by which one row moves others to other nodes; "
            "save each node's rows in a file of its own, or use another split",
            scope="new runs",
        ),
        Refusal(
            is_private and data.source == "file" and data.missing == "drop",
            "privacy.epsilon cannot hold with data.missing=drop, by which one blank cell changes the rounds of a "
            "node's other rows; use data.missing=zero",
            scope="new runs",
        ),
    ]
