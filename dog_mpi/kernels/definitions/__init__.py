"""What each compiled kernel computes, in NumPy: the tests' oracle, and the fallback without a compiler.

Rows are float64 or float32. Either way the arithmetic is in float64, and a result is rounded once, as it is stored.
"""

from dog_mpi.kernels.definitions.channel import Channel
from dog_mpi.kernels.definitions.codecs import Floats, Quantize, TopK
from dog_mpi.kernels.definitions.counting import add_digits, count_classes, count_scores
from dog_mpi.kernels.definitions.drawing import draw_pairs, draw_synthetic, draw_uniform
from dog_mpi.kernels.definitions.edges import add_outer_products, multiply_by_edges, sum_over_edges
from dog_mpi.kernels.definitions.mixing import Meter, Mixer, split_weights
from dog_mpi.kernels.definitions.optimizers import adam_direction, momentum_direction
from dog_mpi.kernels.definitions.parcel import Parcel, are_far
from dog_mpi.kernels.definitions.passes import add_penalty, aligned_copy, are_same
from dog_mpi.kernels.definitions.reading import copy_if_finite, read_rows
from dog_mpi.kernels.definitions.rules import (
    add_differences,
    add_limited_differences,
    add_trimmed_means,
    drop_farthest,
    move_towards,
)
from dog_mpi.kernels.definitions.scoring import FactoredGradient, Scorer, inner_product, score_losses
from dog_mpi.kernels.definitions.simulated_time import deliver, time_messages, wait_for_arrivals
from dog_mpi.kernels.definitions.stepping import (
    TAKEN,
    TakenStep,
    adagrad_step,
    adahedge,
    combine,
    descend,
    project_on_ball,
    project_on_simplex,
    reweight,
    squared_norms,
    step_from,
    take_back,
    weighted_mean,
)
from dog_mpi.kernels.definitions.timing import Clock, Transfer

__all__ = [
    "TAKEN",
    "Channel",
    "Clock",
    "FactoredGradient",
    "Floats",
    "Meter",
    "Mixer",
    "Parcel",
    "Quantize",
    "Scorer",
    "TakenStep",
    "TopK",
    "Transfer",
    "adagrad_step",
    "adahedge",
    "adam_direction",
    "add_differences",
    "add_digits",
    "add_limited_differences",
    "add_outer_products",
    "add_penalty",
    "add_trimmed_means",
    "aligned_copy",
    "are_far",
    "are_same",
    "combine",
    "copy_if_finite",
    "count_classes",
    "count_scores",
    "deliver",
    "descend",
    "draw_pairs",
    "draw_synthetic",
    "draw_uniform",
    "drop_farthest",
    "inner_product",
    "momentum_direction",
    "move_towards",
    "multiply_by_edges",
    "project_on_ball",
    "project_on_simplex",
    "read_rows",
    "reweight",
    "score_losses",
    "split_weights",
    "squared_norms",
    "step_from",
    "sum_over_edges",
    "take_back",
    "time_messages",
    "wait_for_arrivals",
    "weighted_mean",
]
