"""The memory that the round loop takes on one rank, without its channels. A copy is as large as the hosted models."""

import gc

import numpy as np

from dog_mpi.arrays import Array, RowType
from dog_mpi.comm.codecs import is_verbatim
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.keys import CONVEX_MODELS
from dog_mpi.config.schema import Data, ModelKeys, Topology
from dog_mpi.engine.round.optimizers import OPTIMIZERS, changes_gradient
from dog_mpi.learning.algorithms import Algorithm
from dog_mpi.learning.models import FAMILIES, make_family
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import GaussianMechanism

LOOP_COPIES = 4.5  # The models, their gradient and a sample. Probes keep one more gradient.
NEURAL_COPIES = 2.4  # A neural model's samples are small beside it.
NEURAL_ROWS = 1.7  # Its start and the mean model, once on each rank.
OWN_LOOP_COPIES = 2  # The model, and what it was before the step. The rest is the script's.
CODED_MEAN_COPIES = 1.7
NOISE_COPIES = 4
WRITING_BYTES = 1 << 24  # NumPy writes an array through a copy of at most this size.
NODE_BYTES = 230  # A node's totals and measures.
WEIGHT_BYTES = 45  # An entry of a mixing matrix, in all its forms.


def loop_bytes(
    config: ResolvedConfig,
    kind: type[Algorithm],
    hosted: int,
    parameters: int,
    row_type: RowType,
    mechanism: GaussianMechanism | None,
) -> float:
    """It takes the whole config, as the table of stages does, since a key of any section may add a copy."""
    copies = LOOP_COPIES + config.output.probes
    if config.data.source == "own-loop":
        copies = OWN_LOOP_COPIES
    elif config.model.name not in CONVEX_MODELS:
        copies = NEURAL_COPIES + NEURAL_ROWS / hosted
    copies += kind.model_copies + (config.scoring == "after-update") + bool(config.data.label_delay)
    copies += CODED_MEAN_COPIES * (
        kind.talks_to in ("everyone", "both") and not is_verbatim(config.gossip.codec, row_type)
    )
    copies += NOISE_COPIES * (mechanism is not None)
    if kind.uses_step and changes_gradient(config.step):  # The loop counts its state, as that of any stage.
        copies += 1 + config.faults.node_downtime * OPTIMIZERS[config.step.optimizer][1]
    copies += config.faults.node_downtime * (1 + kind.model_copies)
    return hosted * (row_type.itemsize * parameters * copies + NODE_BYTES)


def family_bytes(family: ModelFamily, hosted: int) -> float:
    """What a family needs beside the loop's copies."""
    return family.working_bytes + (1 + hosted) * family.initial.buffers.nbytes


def least_parameters(keys: ModelKeys, data: Data) -> int:
    """Before the data is open."""
    features = data.generated_features if data.is_generated else 1
    return make_family(keys, seed=0, features=features, outputs=1).parameters if keys.name in FAMILIES else 1


def expected_degree(keys: Topology, nodes: int) -> float:
    """Before the graph is built. It is that of a ring unless the keys show more."""
    others = nodes - 1
    if keys.name == "erdos-renyi" and keys.probability is not None:
        return keys.probability * others
    degrees = {"complete": others, "disconnected": 0, "exponential": others.bit_length()}
    return min(others, degrees.get(keys.name, keys.degree or 2))


def inner_bytes(keys: ModelKeys, hosted: int, samples: int) -> int:
    """What a built-in model makes of a round in which a node has so many samples."""
    values = {"fourier": 2 * hosted * keys.features, "mlp": 2 * sum(keys.hidden)}
    return 8 * samples * values.get(keys.name, 0)


def writing_bytes(state: dict[str, Array]) -> int:
    """What writing the state to a file takes beyond writing the models."""
    return max(0, min(WRITING_BYTES, max(array.nbytes for array in state.values())) - state["models"].nbytes)


def undeclared_bytes(algorithm: Algorithm) -> int:
    """What the arrays among its attributes hold beyond the models and its `model_copies`."""
    attributes = gc.get_referents(algorithm)  # After `vars`, Python reads an object's attributes more slowly for good.
    attributes += gc.get_referents(*(one for one in attributes if isinstance(one, dict)))
    arrays = [one for one in attributes if isinstance(one, np.ndarray)]
    owners = [one.base if isinstance(one.base, np.ndarray) else one for one in arrays if one is not algorithm.models]
    held = sum({id(one): one.nbytes for one in owners if one.flags.owndata and one is not algorithm.models}.values())
    return max(0, held - algorithm.model_copies * algorithm.models.nbytes)
