"""What `decentralize` returns."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from dog_mpi.api.own_loop.keys import STALL_SECONDS, configure
from dog_mpi.api.same_keys import refuse_other_keys
from dog_mpi.comm.own_loop.progress import progressing
from dog_mpi.comm.startup import Comm, user_chose_threads
from dog_mpi.comm.team import Team
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.engine.own_loop.checks import check_wait
from dog_mpi.engine.own_loop.mean_model import holding_mean
from dog_mpi.engine.own_loop.output import Output
from dog_mpi.engine.own_loop.records import OF_MEAN_MODEL
from dog_mpi.engine.own_loop.rounds import Purpose, Rounds
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.own_loop.state import NodeState
from dog_mpi.errors import InputError
from dog_mpi.learning.models.torch_module.own_loop.family import LiveModule, threads_at_most
from dog_mpi.learning.models.torch_module.own_loop.hooks import Events, hooked
from dog_mpi.learning.models.torch_module.own_loop.optimizers import Optimizers


class Node:
    """This rank's node, of `size` in all. Use it in a `with` block, or `close` it after the loop."""

    def __init__(self, comm: Comm, module: Any, optimizer: Any, out: Path | None, keys: dict[str, Any]) -> None:
        self.rank: int = comm.rank
        self.size: int = comm.size
        self._holds_mean = self._is_scoring = self._is_closed = False
        self._stepped_in: dict[object, int] = {}  # The round of each optimizer's last step.
        with ExitStack() as held:
            self._team = team = held.enter_context(Team(comm, on_waiting=partial(check_wait, STALL_SECONDS)))
            self._set_up(held, module, optimizer, out, keys)
            self._held = held.pop_all()
        atexit.register(self._close_at_exit)
        team.line_up()
        self._run.stopwatch.switch("data")

    def _set_up(self, held: ExitStack, module: Any, optimizer: Any, out: Path | None, keys: dict[str, Any]) -> None:
        team = self._team
        config = team.on_all(lambda: configure(keys, team.size, has_out=out is not None))
        shown = {name: repr(value) for name, value in significant(config, Trait.RESULT).items()}
        refuse_other_keys(team, shown, "decentralize")
        family = team.on_all(lambda: LiveModule(module))
        team.on_all(lambda: held.enter_context(family.claimed()))
        optimizers = team.on_all(lambda: Optimizers(module, optimizer))
        self._output = held.enter_context(Output(team, config, out))
        team.on_all(self._output.check_shared)
        self._run = run = held.enter_context(OwnRun(team, config, self._output.folder, family, optimizers))
        self._rounds = Rounds(run)
        fixed = {name: value for name, value in shown.items() if Trait.FREE not in KEYS[name].traits}
        self._state = NodeState(run, self._rounds, fixed)
        if run.loop.channels.talks_every:  # Moving a parameter may change how its products round.
            family.lend()
            held.callback(family.release)
        if not user_chose_threads():
            held.enter_context(threads_at_most(max(1, int(1 / team.clock.ranks_per_core))))
        held.enter_context(progressing(team, run.loop.channels))
        held.enter_context(
            hooked(module, optimizers.all, Events(self._on_forward, self._before_step, self._after_step))
        )

    @property
    def rounds(self) -> int:
        """Those that have ended."""
        return self._team.clock.round - self._team.clock.is_in_round

    # What the hooks call

    def _on_forward(self, trains: bool) -> None:
        if trains and not self._holds_mean:
            self._is_scoring = False
            self._begin()
        elif not self._is_scoring and self._team.clock.is_in_round:  # An epoch may end while gradients add up.
            self._is_scoring = True
            self._run.stopwatch.switch("computing")

    def _before_step(self, optimizer: object) -> None:
        if self._stepped_in.get(optimizer) == self._team.clock.round:  # The last optimizer may never step.
            self._end()
        self._begin()

    def _after_step(self, optimizer: object) -> None:
        self._stepped_in[optimizer] = self._team.clock.round
        if optimizer is self._run.optimizers.all[-1]:
            self._end()

    def _begin(self) -> None:
        if not self._team.clock.is_in_round:
            self._check_usable("the optimizer cannot step")
            self._output.check_unused()
            self._rounds.begin()

    def _end(self) -> None:
        if self._team.clock.is_in_round:  # An optimizer that calls the `step` of its base class tells twice.
            self._run.optimizers.check_unchanged()
            self._rounds.end()
            self._rounds.records.steps += 1

    def _check_usable(self, refusal: str) -> None:
        if self._is_closed or self._holds_mean:
            raise InputError(f"{refusal} {'once the node is closed' if self._is_closed else 'within mean_model'}")

    def record(
        self,
        loss: Any = None,
        *,
        test_loss: Any = None,
        test_accuracy: Any = None,
        test_mean_squared_error: Any = None,
        samples: Any = 1,
    ) -> None:
        """Keep measures of the present round for the results. Each is a number or a tensor: a mean over `samples`.

        Nothing is sent. Several values in one round are averaged. An accuracy is a share, from 0 to 1.
        """
        if self._is_closed:
            raise InputError("nothing can be recorded once the node is closed")
        if not ((samples := _number("samples", samples)) > 0 and samples.is_integer()):
            raise InputError(f"samples must be a whole number above 0, not {samples:g}")
        records, round = self._rounds.records, self._team.clock.round
        if loss is not None:
            records.add("loss", round, _number("loss", loss), samples)
        scores = {"loss": test_loss, "accuracy": test_accuracy, "mean_squared_error": test_mean_squared_error}
        for score, value in scores.items():
            if value is not None:
                name = f"test_{score}"
                records.add(OF_MEAN_MODEL * self._holds_mean + name, round, _number(name, value), samples)
                if self._is_scoring or not self._team.clock.is_in_round:
                    self._run.stopwatch.count_as("test")

    # What all ranks call together

    def _meet(self, purpose: Purpose) -> None:
        self._check_usable(f"no rank {purpose}")
        self._output.check_unused()
        self._rounds.meet(purpose)

    @contextmanager
    def mean_model(self) -> Iterator[None]:
        """Within the block, the module holds the nodes' mean model, and what is recorded are that model's scores."""
        self._meet("calls mean_model")
        with self._run.stopwatch.timing("test"), holding_mean(self._run):
            self._holds_mean = True
            try:
                yield
            finally:
                self._holds_mean = False

    def state_dict(self) -> dict[str, Any]:
        """This node's parameters, buffers, algorithm's state and counts, for a checkpoint file of this rank's own."""
        self._meet("calls state_dict")
        self._run.stopwatch.switch("checkpoint")  # Until the next round, since the script has yet to write it.
        return self._state.save(self._output.name_in(self.rounds))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Before the first round: go on from what this rank's `state_dict` gave, with the same keys."""
        self._check_usable("no rank calls load_state_dict")
        self._rounds.meet("calls load_state_dict")
        self._run.stopwatch.switch("checkpoint")
        self._output.go_on_as(self._state.restore(state), self.rounds)

    def close(self) -> None:
        """Waits for the other ranks, and writes the results. A second call does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_closed:
            return
        atexit.unregister(self._close_at_exit)
        try:
            if error is None or (isinstance(error, SystemExit) and not error.code):
                with self._held:
                    self._finish()
            else:
                self._held.__exit__(kind, error, trace)
        finally:
            self._is_closed = True
            del self._run, self._rounds, self._state  # They hold several copies of the model.

    def _finish(self) -> None:
        if self._run.stopwatch.part == "data":  # No round needs what the script has done since the last one.
            self._run.stopwatch.count_as("bookkeeping")
        self._meet("leaves the block")
        self._run.stopwatch.switch(None)
        self._output.write(self._run, self._rounds.recorders)

    def _close_at_exit(self) -> None:
        """For a script with neither `with` nor `close`. Python keeps the error that has ended it, if one has."""
        error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        self.__exit__(error and type(error), error, None)


def _number(name: str, value: Any) -> float:
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be one number: {error}") from error
    if name == "test_accuracy" and (number < 0 or number > 1):
        raise InputError(f"test_accuracy must be a share from 0 to 1, not {number:g}")
    return number
