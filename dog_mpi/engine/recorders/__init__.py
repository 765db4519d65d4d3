"""What a run measures. A new measure is a file here, with a subclass of `base.Recorder`, and a row in RECORDERS.

`curve` and `mean_model` are no recorders, but helpers that several of them use.
"""

from typing import Any

from dog_mpi.engine.recorders.algorithm_curves import AlgorithmCurves
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.global_loss import GlobalLoss
from dog_mpi.engine.recorders.held_out.final import HeldOutScores
from dog_mpi.engine.recorders.held_out.over_rounds import HeldOutCurve
from dog_mpi.engine.recorders.history import History
from dog_mpi.engine.recorders.losses.recorder import Losses
from dog_mpi.engine.recorders.metrics import ClassMetrics, NumberMetrics
from dog_mpi.engine.recorders.predictions import Predictions
from dog_mpi.engine.recorders.probes import Probes
from dog_mpi.engine.recorders.regret import Regret
from dog_mpi.engine.recorders.simulated_time import SimulatedTime
from dog_mpi.engine.recorders.timeline.recorder import Timeline
from dog_mpi.engine.recorders.timing import Timing
from dog_mpi.engine.recorders.tracking_error import TrackingError
from dog_mpi.engine.recorders.traffic import Traffic
from dog_mpi.engine.recorders.trusted import Trusted
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.results.findings import Columns

# The order decides only that of the results' columns and notes, and which of two refusals is given.
RECORDERS: list[type[Recorder[Any]]] = [
    Losses,
    Regret,
    HeldOutScores,
    HeldOutCurve,
    ClassMetrics,
    NumberMetrics,
    Probes,
    TrackingError,
    AlgorithmCurves,
    Traffic,
    Trusted,
    GlobalLoss,
    History,
    Predictions,
    Timing,
    SimulatedTime,
    Timeline,
]
OF_OWN_LOOPS: list[type[Recorder[BaseRun]]] = [AlgorithmCurves, Traffic, Timing, SimulatedTime, Timeline]


def check_recorders(run: Run) -> None:
    for kind in RECORDERS:
        kind.check(run)


def make_recorders(run: Run) -> list[Recorder]:
    allowed = [kind for kind in RECORDERS if run.privacy.reports_losses or not kind.needs_reported_losses]
    return [recorder for kind in allowed if (recorder := kind.for_run(run))]


def root_values(recorders: list[Recorder[Any]]) -> Columns:
    return {name: values for recorder in recorders for name, values in recorder.root_values().items()}
