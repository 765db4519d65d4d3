"""After the last round: regret against each comparator, and the paper's bound."""

from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from dog_mpi.comm.sums.masked import WIDE
from dog_mpi.config.refusals import NOT_REPLAYABLE
from dog_mpi.data.samples import Samples, round_bounds
from dog_mpi.data.streams.base import Stream
from dog_mpi.data.streams.derived import MappedStream, SomeNodesStream
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.mean_model import mean_model
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.errors import InputError, StoppedError
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.domains import OwnDomain, make_domain
from dog_mpi.learning.models import linear_form
from dog_mpi.learning.models.neural import NeuralFamily
from dog_mpi.learning.steps import rho_of_a_round
from dog_mpi.regret import comparators
from dog_mpi.regret.convexity import try_on_samples
from dog_mpi.regret.objective import Objective, Problem, Supervisor
from dog_mpi.results.findings import Columns, Findings

NO_REGRET = dict.fromkeys(["static", "static_comparator_loss", "dynamic", "dynamic_comparator_loss", "dynamic_gap"])
DISCLOSES = "fitting a comparator would disclose a site's samples; see regret.allow_disclosure"
NO_PROOF = "so no comparator can be proved to be the best"
TRIED_NODES = 4  # On whose first samples a model that declares itself convex is tried.


class Regret(Recorder):
    needs_reported_losses = False  # Without them, it says why there is no regret.

    @classmethod
    def check(cls, run: Run) -> None:
        keys, rounds = run.config.regret, run.config.rounds
        if keys.comparator and run.team.is_root:
            from dog_mpi.regret.given import read_comparator

            read_comparator(keys.comparator, rounds, run.family, make_domain(run.config.domain))
        asked = [key for key in ("global_loss", "independent_draws") if getattr(keys, key)]
        if asked and (reason := _why_no_fit(run)):
            raise InputError(f"regret.{asked[0]} needs the best fixed model, but {reason}")
        if any(keys.budgets) and run.dataset.stream.replayable:
            comparators.check_dynamic(_problem_on(run, run.dataset.stream, rounds or 1))
            if keys.independent_draws:
                comparators.check_dynamic(_problem_on(run, _independent_draws(run), rounds or 1))

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._keys = run.config.regret
        self._give_none("the run has not ended")

    def _give_none(self, reason: str | None) -> None:
        self._found, self._comparator_norm = Findings({"regret": NO_REGRET | {"why_none": reason}}), 0.0

    @property
    def _must_fit(self) -> bool:
        return bool(self._keys.static or self._keys.budgets or self._keys.global_loss)

    def before(self, chunk: Chunk) -> bool:
        run = self.run
        is_declared = run.family.is_convex and isinstance(run.family, NeuralFamily)
        if not chunk.done and is_declared and self._must_fit and run.privacy.rows_have_a_say:
            run.team.on_all(lambda: _try_convexity(run, chunk))
        return False

    def evaluate(self, values: Columns, supervisor: Supervisor) -> None:
        try:
            self._evaluate(values, supervisor)
        except StoppedError:
            self._give_none("all rounds are done, and only the comparators are left to fit")
            raise
        except InputError as error:  # The run itself is sound, and must not be lost.
            self._give_none(str(error))
            self._found.notes.append(f"there is no regret: {error}")

    def _evaluate(self, values: Columns, supervisor: Supervisor) -> None:
        run, keys = self.run, self._keys
        obstacle, why_no_fit = (
            self._obstacle(),
            run.team.from_root(lambda: _why_no_fit(run)) if self._must_fit else None,
        )
        has_final_mean = keys.static and run.config.data.is_per_site and run.covered.count and not obstacle
        has_known_path = keys.comparator or _problem_on(run, run.dataset.stream, run.done).stream.has_true_path
        if not (self._must_fit or has_known_path):
            self._give_none(None)
        elif why_no_fit and not has_known_path:
            self._give_none(why_no_fit)
            self._found.notes += [] if has_final_mean else [f"there is no regret: {why_no_fit}"]
        elif obstacle or run.config.shields_samples:
            self._give_none(obstacle or DISCLOSES)
        else:
            self._solve(self._must_fit and not why_no_fit, values, supervisor)
            if why_no_fit:
                self._found.facts["regret"]["why_none"] = why_no_fit
        if has_final_mean:
            self._add_final_mean(values, supervisor)

    def _obstacle(self) -> str | None:
        if not self.run.dataset.stream.replayable:
            return NOT_REPLAYABLE
        return None if self.run.privacy.reports_losses else "privacy.report_losses is false"

    def _objective_on(self, stream: Stream, supervisor: Supervisor) -> Objective:
        return Objective(self.run.team, self.run.masked, _problem_on(self.run, stream, self.run.done), supervisor)

    def _add_final_mean(self, values: Columns, supervisor: Supervisor) -> None:
        """It takes only losses, and those of the stretches of rounds whose own losses were told."""
        run, (model, buffers), stream = self.run, mean_model(self.run, on_all_ranks=False), self.run.dataset.stream
        objective = self._objective_on(stream, supervisor)

        def compare() -> None:
            # All ranks hear these rounds, so a loss beyond the sums' range must have no say in them.
            is_told, regrets = ~np.isnan(values["samples_so_far"]), np.full(len(values["round"]), np.nan)
            if run.config.shields_samples and stream.pass_rounds:
                is_told[:-1] = False  # One model's loss is the same in each pass, so whole passes could be subtracted.
            if is_told[-1] and values["samples_so_far"][-1]:
                theirs = objective.losses_up_to(model, values["round"][is_told], buffers, WIDE)
                regrets[is_told] = values["loss_so_far"][is_told] - theirs
                self._found.rounds["final_mean_regret"] = regrets
                self._found.facts["regret"]["against_final_mean"] = float(regrets[-1])

        objective.lead(compare)

    def _solve(self, must_fit: bool, values: Columns, supervisor: Supervisor) -> None:
        """Rank 0 leads, and the other ranks serve its passes over the data."""
        on_fresh_draws = None
        if self._keys.independent_draws and must_fit:
            fresh = self._objective_on(_independent_draws(self.run), supervisor)
            on_fresh_draws = fresh.lead(lambda: comparators.fit_all(fresh, self._keys))
        objective = self._objective_on(self.run.dataset.stream, supervisor)

        def solve() -> None:
            self._give_none(None)
            if must_fit:
                self._found = self._fitted(objective, values, on_fresh_draws)
            self._add_known_paths(objective, values)

        objective.lead(solve)

    def _fitted(self, objective: Objective, values: Columns, on_fresh_draws: comparators.Fits | None) -> Findings:
        keys, ours = self._keys, values["loss_so_far"]
        fits = comparators.fit_all(objective, keys, values["round"])
        facts: dict[str, Any] = NO_REGRET | comparators.regret_facts(fits, keys, float(ours[-1]), lambda fit: fit.loss)
        if on_fresh_draws:
            facts["independent"] = comparators.regret_facts(
                on_fresh_draws, keys, float(ours[-1]), lambda fit: comparators.loss_on(objective, fit)
            )
        budgets = {"static_regret": 0.0}
        for place, budget in enumerate(keys.budgets):
            budgets[f"dynamic_regret_{budget:g}" if place else "dynamic_regret"] = budget
        theirs = {
            name: comparators.cumulative_losses(objective, fits[budget], values["round"])
            for name, budget in budgets.items()
        }
        found = Findings({"regret": facts}, {name: ours - losses for name, losses in theirs.items()})
        if keys.global_loss:
            found.nodes["global_regret"] = regrets = values["global_loss"] - fits[0.0].loss
            regrets = np.delete(regrets, self.run.config.liars.nodes)
            facts |= {"global_worst": float(regrets.max()), "global_mean": float(regrets.mean())}
            for name in ("worst", "mean"):
                found.rounds[f"global_regret_{name}"] = values[f"{name}_global_loss_so_far"] - theirs["static_regret"]
        if not facts["static_converged"]:
            more = "" if facts["static_gap"] is None else f"up to {facts['static_gap']:.3g} "
            found.notes.append(f"the static comparator did not reach its tolerance: the regret may be {more}larger")
        found.notes += [
            f"the comparator for M = {one['path_budget']:g} did not reach its tolerance: "
            f"the regret may be up to {one['dynamic_gap']:.3g} larger"
            for one in facts["budgets"]
            if not one["dynamic_converged"] and one["dynamic_gap"] is not None
        ]
        self._comparator_norm = max(float(np.linalg.norm(fit.models, axis=-1).max()) for fit in fits.values())
        return found

    def _add_known_paths(self, objective: Objective, values: Columns) -> None:
        """Regret against the source's true path, and against the user's own comparator."""
        problem, facts = objective.problem, self._found.facts["regret"]
        rounds, ours, losses = values["round"], values["loss_so_far"], {}
        if problem.stream.has_true_path:
            losses["true_path"] = objective.path_losses(None).cumsum()[rounds - 1]
        if self._keys.comparator:
            from dog_mpi.regret.given import read_comparator

            rows = read_comparator(self._keys.comparator, problem.rounds, self.run.family, problem.domain)
            path, buffers = np.hsplit(rows, [problem.parameters])
            if len(path) == 1:
                losses["given"] = objective.losses_up_to(path[0], rounds, buffers[0])
            else:
                losses["given"] = objective.path_losses(rows).cumsum()[rounds - 1]
            facts["given_path_length"] = float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
        for name, theirs in losses.items():
            self._found.rounds[f"{name}_regret"] = ours - theirs
            facts |= {name: float(ours[-1] - theirs[-1]), f"{name}_comparator_loss": float(theirs[-1])}

    def findings(self, values: Columns) -> Findings:
        self._found.facts["regret"]["bound"] = self._bound(values)
        if self.run.config.data.is_per_site:
            self._found.facts["regret"].setdefault("against_final_mean", None)
        return self._found

    def _bound(self, values: Columns) -> dict[str, Any]:
        from dog_mpi.regret.bound import ASSUMPTIONS, Constants, regret_bound, uncovered_setting

        run, config = self.run, self.run.config
        if not run.family.is_convex:
            return {"value": None, "why_none": "the theorem does not cover a model that is not convex"}
        if isinstance(run.family, NeuralFamily):
            return {"value": None, "why_none": "the smoothness of a model of your own is not known"}
        if (domain := run.loop.domain) and not domain.is_convex(run.family.parameters):
            return {"value": None, "why_none": "the theorem needs the nearest point of a convex domain"}
        if config.shields_samples:
            return {"value": None, "why_none": "its constants would disclose samples; see regret.allow_disclosure"}
        if not config.output.probes:
            return {"value": None, "why_none": "its constants are not measured with output.probes=false"}
        if not len(values.get("probed_round", ())) or run.loss.max_curvature is None:
            return {"value": None, "why_none": "the loss states no max_curvature, or the models were not probed"}
        model, gradient, noise, sample = (
            float(values[f"probed_{name}"].max()) for name in ("model", "gradient", "noise", "sample")
        )
        R = (domain and domain.squared_diameter) or 4 * max(model, self._comparator_norm) ** 2
        constants = Constants(G=gradient, sigma=noise, R=R, L=run.loss.max_curvature * sample**2 + config.loss.l2)
        rho, budget = rho_of_a_round(config.gossip, run.hosting.rho), next(iter(self._keys.budgets), 0.0)
        facts = constants._asdict() | {"path_budget": budget, "assumptions": ASSUMPTIONS}
        has_proof = run.loop.chosen.has_regret_bound
        if setting := uncovered_setting(config, has_proof, run.hosting.is_static, rho, run.dataset.stream.batch):
            return facts | {"value": None, "why_none": f"the theorem does not cover {setting}"}
        return facts | {"value": regret_bound(constants, config.nodes, run.done, run.steps.size, rho or 0.0, budget)}


def _why_no_fit(run: Run) -> str | None:
    family, domain = run.family, make_domain(run.config.domain)
    if not family.is_convex:
        return f"the model is not convex, {NO_PROOF}"
    if domain and not domain.is_convex(family.parameters):
        return f"the function of domain.name does not give the nearest point of a convex set, {NO_PROOF}"
    is_users = isinstance(family, NeuralFamily) or isinstance(domain, OwnDomain)
    if is_users and not (run.config.loss.l2 or (domain and domain.squared_diameter)):
        return f"loss.l2 is 0 and there is no {'domain.diameter' if domain else 'domain'}, {NO_PROOF}"
    return None


def _try_convexity(run: Run, chunk: Chunk) -> None:
    """On the first round alone, since ranks may cut their chunks in different places."""
    samples, width = cast(Samples, chunk.samples), run.family.features
    counts = round_bounds(samples, chunk.rounds, run.config.data.batch)[:, 1]
    for row in np.flatnonzero((run.hosting.nodes < TRIED_NODES) & (counts > 0)):
        own = slice(samples.firsts[row], samples.firsts[row] + counts[row])
        features, labels = samples.features.reshape(-1, width)[own], samples.labels.ravel()[own]
        try_on_samples(run.family, run.loss, run.loop.domain, features, labels)


def _problem_on(run: Run, stream: Stream, rounds: int) -> Problem:
    """On the covered nodes' samples. With a family that is not convex, it serves only to sum losses."""
    config, flags = run.config, run.covered.flags
    dense = MappedStream(stream, lambda features: features, stream.width)
    family, stream = linear_form(run.family, stream) or (run.family, dense)
    stream = stream if flags.all() else SomeNodesStream(stream, flags)
    return Problem(stream, run.loss, config.loss.l2, family, config.nodes, rounds, make_domain(config.domain))


def _independent_draws(run: Run) -> Stream:
    config = run.config
    options = replace(config.data, batch=config.data.batch * config.regret.independent_draws)
    return SyntheticStream(options, run.hosting.nodes, config.seed, Purpose.INDEPENDENT_SAMPLES, run.earlier_rounds)
