"""A loss that has blown up is divergence, even while it is finite."""

import numpy as np

from dog_mpi.engine.setup.assembly import Run
from dog_mpi.results.findings import Columns

BLOWN_UP = 1000  # Times the loss of not learning. A step that is merely too large stays far below.


def refuse_blow_up(run: Run, values: Columns) -> None:
    """On rank 0, given the nodes' totals. Under privacy the losses have no say, since all ranks are told."""
    if not run.privacy.rows_have_a_say or "zero_model_loss" not in values:
        return
    is_known = ~np.isnan(values["zero_model_loss"])
    if not (samples := values["samples"][is_known]).any():
        return
    average = values["total_loss"][is_known].sum() / samples.sum()
    zero_model = np.average(np.abs(values["zero_model_loss"][is_known]), weights=samples)
    if 0 < BLOWN_UP * (zero_model + _loss_of_start(run)) < average:
        what = f"the loss blew up to {average:.3g} on average, where a model that never learns has {zero_model:.3g}"
        raise run.divergence(what, run.done)


def _loss_of_start(run: Run) -> float:
    """About what the first models may lose beyond the zero model."""
    if run.earlier:
        return run.earlier.usual_loss
    start = run.family.start()
    return run.config.loss.l2 / 2 * float(start @ start)
