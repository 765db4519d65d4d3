"""Fills in the defaults that depend on other keys, and refuses keys that contradict each other."""

from collections.abc import Callable

from msgspec.structs import asdict, replace

from dog_mpi.config.keys import KEYS, is_changed
from dog_mpi.config.paths import absolute, code_name
from dog_mpi.config.resolve_inputs import resolve_inputs
from dog_mpi.config.schema import Config, LiarKeys, ResolvedConfig
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.units import counted


def resolve(config: Config, default_nodes: Callable[[Config], int] = lambda config: 1) -> ResolvedConfig:
    """The config with its source named and its paths absolute, so that it repeats the run from any folder.

    Unless the config gives `nodes`, `default_nodes` is asked for them, once all other keys are resolved.
    """
    config = replace(
        resolve_inputs(config),
        start_from=absolute(config.start_from),
        model=replace(config.model, name=code_name(config.model.name), start=absolute(config.model.start)),
        loss=replace(config.loss, name=code_name(config.loss.name)),
        algorithm=replace(config.algorithm, name=code_name(config.algorithm.name)),
        gossip=replace(config.gossip, rule=code_name(config.gossip.rule)),
        liars=replace(config.liars, nodes=sorted(set(config.liars.nodes)), attack=code_name(config.liars.attack)),
        regret=replace(config.regret, comparator=absolute(config.regret.comparator)),
        output=replace(config.output, predictions=absolute(config.output.predictions)),
    )
    _check_regret(config)
    _check_privacy(config)
    resolved = ResolvedConfig(
        **asdict(replace(config, nodes=config.nodes or len(config.data.sites or []) or default_nodes(config)))
    )
    _check_sites(resolved)
    _check_network(resolved)
    _check_liars(resolved)
    return resolved


def unused_keys(config: Config) -> list[str]:
    """Remarks on keys that were changed to no effect. They are no error: sweeps and overrides leave them behind."""
    model, remarks = config.model, []
    for section, key in (("model", "name"), ("gossip", "rule"), ("liars", "attack")):
        keys = getattr(config, section)
        if keys.options and not is_plugin(name := getattr(keys, key)):
            remarks.append(f"{section}.options has no effect with {section}.{key}={name}")
    if not config.liars.nodes and config.liars != LiarKeys():
        remarks.append("nobody lied, since liars.nodes lists no node")
    if config.liars.attack == "labels" and config.liars.scale != 1:
        remarks.append("liars.scale has no effect with liars.attack=labels")
    if model.start and config.start_from:
        remarks.append("model.start has no effect with start_from, whose models go on")
    return remarks + [
        f"{name} has no effect with {key.only_with.switch}={switch}"
        for name, key in KEYS.items()
        if key.only_with
        and is_changed(config, name)
        and (switch := KEYS[key.only_with.switch].value_in(config)) not in key.only_with.values
    ]


def _check_sites(config: ResolvedConfig) -> None:
    if (sites := config.data.sites) is None:
        return
    if not (config.data.is_per_site or config.data.split == "column" or config.data.source == "shards"):
        raise InputError("data.sites needs {node} in data.path, a table or stream for each site, or data.split=column")
    if len(sites) != config.nodes:
        raise InputError(
            f"data.sites lists {counted(len(sites), 'site')}, and the run has {counted(config.nodes, 'node')}; "
            "leave nodes out, or set nodes=null"
        )
    if len({site.casefold().strip().lstrip("0") for site in sites}) < len(sites):
        raise InputError("data.sites lists a site twice")


def _check_network(config: ResolvedConfig) -> None:
    network, nodes = config.network, config.nodes
    for key, value in (("compute", network.compute), ("access", network.access)):
        if isinstance(value, list) and len(value) != nodes:
            raise InputError(
                f"network.{key} lists {counted(len(value), 'value')}, and the run has {counted(nodes, 'node')}; "
                "give one for each node, or a single value without brackets"
            )
    if (network.server or 0) >= nodes:
        raise InputError(f"network.server={network.server} is no node; they are numbered from 0 to {nodes - 1}")


def _check_liars(config: ResolvedConfig) -> None:
    liars, nodes = config.liars.nodes, config.nodes
    if liars and liars[-1] >= nodes:
        raise InputError(f"liars.nodes has {liars[-1]}, which is no node; they are numbered from 0 to {nodes - 1}")
    if len(liars) == nodes:
        raise InputError("liars.nodes lists every node, but the results cover only the honest ones; leave one out")


def _check_regret(config: Config) -> None:
    data, regret = config.data, config.regret
    if regret.budgets and config.loss.l2 == 0:
        raise InputError("regret.path_budget needs loss.l2 > 0: the certified gap rests on strong convexity")
    disclosures = {
        "dynamic regret shows rank 0 sums over single rounds": regret.budgets,
        "global regret shows every rank all nodes' models, and rank 0 their losses in each round": regret.global_loss,
        "regret.comparator shows rank 0 the losses of models of its own choice": regret.comparator,
    }
    if config.shields_samples and (asked := next((what for what, value in disclosures.items() if value), None)):
        raise InputError(
            f"{asked}, from which private samples can be recovered; "
            "read docs/privacy.md, then set regret.allow_disclosure=true"
        )
    if any(regret.budgets) and config.domain.name != "none":
        raise InputError(
            "regret.path_budget cannot be solved on a domain: its solver and its certified gap assume that the "
            "comparators are unconstrained. Give a path of your own in regret.comparator"
        )
    if regret.independent_draws and data.source != "synthetic":
        raise InputError("regret.independent_draws needs synthetic data, which can be drawn afresh")


def _check_privacy(config: Config) -> None:
    data, regret, privacy = config.data, config.regret, config.privacy
    asked = {
        "regret.path_budget": regret.budgets,
        "regret.global_loss": regret.global_loss,
        "regret.comparator": regret.comparator,
        "data.test": data.test,
        "data.validation": data.validation,
    }
    if not privacy.report_losses and (key := next((key for key, value in asked.items() if value), None)):
        raise InputError(f"{key} reports losses to rank 0, which privacy.report_losses=false forbids")
    if privacy.epsilon is None:
        return
    is_fitted = data.source in ("file", "shards") and config.start_from is None
    public_scaling = "scale the features by public figures, and set data.standardize=false"
    if is_fitted and data.standardize == "node":
        raise InputError(
            "privacy.epsilon cannot hold with data.standardize=node, by which one row changes all other samples of "
            f"its node; {public_scaling}"
        )
    statistics = {
        "data.standardize": (is_fitted and data.standardize, public_scaling),
        "data.missing=mean": (is_fitted and data.missing == "mean", "use data.missing=zero or drop"),
        "loss.class_weights=balanced": (config.loss.class_weights == "balanced", "give each class's weight"),
    }
    for setting, (applies, remedy) in statistics.items():
        if applies:
            raise InputError(
                f"privacy.epsilon cannot hold with {setting}, which gives every node statistics of the rows, "
                f"without noise; {remedy}"
            )
