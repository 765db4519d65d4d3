"""Rank 0 keeps all that it is handed in a run on per-site files, and tries to recover other sites' samples from it.

It leaves out only its neighbours' models, which are the method itself. It need not know which number means what: it
tries all, and wins if any guess is right. With regret.allow_disclosure it must win, which shows that its methods work.
"""

import io
import pickle
from contextlib import suppress

import numpy as np
import pytest
from mpi4py import MPI
from numpy.lib.stride_tricks import sliding_window_view
from tap import Inbox

import dog_mpi
from conftest import meet

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD
DIGIT_BITS, FRACTION_BITS = 60, {5: 140, 2: 52}  # Of a masked sum over a few ranks, in so many words.
FLAGGED = 22.26, 40.7  # The temperature and the humidity of the one row with an alarm.


def unmasked(digits):
    """The total of a masked sum, in which the masks have cancelled."""
    size = 1 << 64 + DIGIT_BITS * (len(digits) - 1)
    wholes = (sum(digit << DIGIT_BITS * place for place, digit in enumerate(own[::-1])) for own in digits.T.tolist())
    return np.array([((whole + size // 2) % size - size // 2) / 2 ** FRACTION_BITS[len(digits)] for whole in wholes])


def vectors_in(value):
    if isinstance(value, bytearray):
        file = io.BytesIO(value)
        while value[file.tell() : file.tell() + 2] == pickle.dumps(None)[:2]:  # A gather joins the ranks' pickles.
            with suppress(Exception):  # A mask's seed may begin like one.
                yield from vectors_in(pickle.load(file))
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from vectors_in(part)
    elif isinstance(value, np.ndarray | float) and (array := np.asarray(value)).dtype.kind in "iuf":
        is_masked = array.dtype == np.uint64 and array.ndim == 2 and len(array) in FRACTION_BITS
        yield unmasked(array) if is_masked else array.ravel().astype(float)


def handed(write, sites, header, *words):
    """On rank 0: the vectors that it received or wrote, and the result. A site has a rank of its own."""
    for node, rows in enumerate(sites):
        write(f"{node}.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows.tolist())]))
    received, comm = [], WORLD.Split(0 if WORLD.rank < len(sites) else MPI.UNDEFINED)
    if comm:
        result = dog_mpi.run(
            None, "data.path={node}.csv", *words, comm=Inbox(comm, received), out="run", progress=False
        )
        comm.Free()
    meet()
    if WORLD.rank:
        return [], None
    return list(vectors_in([received, result.rounds, result.nodes, result.summary])), result


def windows(vectors, length):
    return np.vstack(
        [np.empty((0, length)), *(sliding_window_view(one, length) for one in vectors if len(one) >= length)]
    )


def is_among(truth, guesses):
    return bool(np.isclose(guesses, truth, rtol=1e-7, atol=0).reshape(len(guesses), np.size(truth)).all(axis=1).any())


def rooms(label):
    """1,200 rows at three sites."""
    random = np.random.default_rng(0)
    values = random.normal(size=(3, 400, 2))
    labels = values.sum(axis=2) + random.normal(size=(3, 400)) / 3 > 0
    sites = np.dstack([(values * [1, 5] + [22, 40]).round(2), np.zeros((3, 400)), labels])
    sites[1, 123] = *FLAGGED, 1, label
    return sites


def amounts(*lengths):
    random = np.random.default_rng(1)
    features = [random.normal(size=length).round(3) for length in lengths]
    return [np.column_stack([own, (5e4 + 5e3 * own + 1e3 * random.normal(size=len(own))).round()]) for own in features]


@pytest.mark.parametrize(
    ("words", "label", "wins"),
    [((), 1, False), (("algorithm=local",), 0, False), *((("regret.allow_disclosure=true",), y, True) for y in (0, 1))],
)
def test_the_row_with_a_rare_flag_and_its_label(write, words, label, wins):
    vectors, _ = handed(write, rooms(label), "temp,humidity,alarm,label", *words)
    if WORLD.rank:
        return
    scaling, unscale = np.load("run/scaling.npz"), np.eye(4)
    unscale[:3, :3], unscale[:3, 3] = np.diag(scaling["scale"]), scaling["centre"]
    assert is_among(scaling["centre"][0] * 1200, np.concatenate(vectors))  # It does read the masked sums.
    with np.errstate(all="ignore"):
        # Only one row adds to the flag's row of a Hessian, which is therefore a multiple of it.
        of_flag = (unscale @ windows(vectors, 16).reshape(-1, 4, 4) @ unscale.T)[:, 2]
        rows = of_flag[:, :2] / of_flag[:, 3:]
        # At the zero model, that row alone also makes the flag's part of the gradient, which is 1/2 minus its label.
        slopes = windows(vectors, 4) @ unscale[2]
    labels = {y for y in (0, 1) if is_among(0.5 - y, slopes)}
    assert (is_among(FLAGGED, rows), labels) == ((True, {label}) if wins else (False, set()))


@pytest.mark.parametrize(
    ("words", "wins"), [((), False), (("algorithm=local",), False), (("regret.allow_disclosure=true",), True)]
)
def test_the_other_sites_first_label(write, words, wins):
    own, other = amounts(100, 100)
    vectors, _ = handed(write, [own, other], "a,amount", "loss=squared", *words)
    if WORLD.rank:
        return
    # The models begin at 0, so round 1 loses half of each label's square. A figure may be that total, or the mean.
    figures = np.concatenate([*vectors, *map(np.diff, vectors)])
    with np.errstate(all="ignore"):
        guesses = np.sqrt(np.concatenate([2 * figures, 4 * figures]) - own[0, 1] ** 2)
    assert is_among(other[0, 1], guesses) == wins


@pytest.mark.parametrize(("words", "wins"), [((), False), (("regret.allow_disclosure=true",), True)])
def test_the_label_of_a_site_with_one_row(write, words, wins):
    """The default step takes the sum of all labels' squares, from which those of the long sites can be subtracted."""
    sites = amounts(50, 60, 1)
    vectors, result = handed(write, sites, "a,amount", "loss=squared", *words)
    if WORLD.rank:
        return
    of_long_sites = 2 * (result.nodes["zero_model_loss"] * result.nodes["samples"])[:2].sum()
    figures = np.concatenate(vectors)
    with np.errstate(all="ignore"):
        guesses = np.sqrt(np.concatenate([figures - of_long_sites, 2 * figures]))
    assert is_among(sites[2][0, 1], guesses) == wins


@pytest.mark.parametrize(("words", "wins"), [((), False), (("regret.allow_disclosure=true",), True)])
def test_a_value_that_stands_alone_in_its_column(write, words, wins):
    """The scaling sums the column, and the default step the samples' squared lengths, of which all else is known."""
    sites = rooms(1)
    sites[1, 123, 2] = 47864
    vectors, _ = handed(write, sites, "temp,humidity,alarm,label", *words)
    if WORLD.rank:
        return
    figures, (centre, scale) = np.concatenate(vectors), (np.load("run/scaling.npz")[n][2] for n in ("centre", "scale"))
    with np.errstate(all="ignore"):
        from_lengths = centre + np.sqrt((figures - 1200 - 2 * 1199) * scale**2 - 1199 * centre**2)
    assert is_among(47864, np.concatenate([figures, from_lengths])) == wins
