"""What users' rules and attacks keep between calls is carried over, or refused."""

import itertools
import random
from collections import Counter, OrderedDict, deque
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import dog_mpi
from dog_mpi.support.kept_state.packing import packed, unpacked
from stateful_plugins import CenteredClipping, Stale, Undeclared

SMALL = "nodes=4", "regret.static=false", "step.size=0.1"
KEYS = st.integers() | st.text(max_size=2) | st.tuples(st.integers(), st.booleans())
ARRAYS = arrays(st.sampled_from(["f4", "f8", "i2", "?"]), array_shapes(min_dims=0, min_side=0, max_side=3))
LEAVES = KEYS | st.none() | st.floats() | st.floats().map(np.float64) | ARRAYS | ARRAYS.map(np.transpose)


def containers(inner):
    sequences = (st.lists(inner, max_size=3).map(kind) for kind in (list, tuple, lambda items: deque(items, 2)))
    mappings = (st.dictionaries(KEYS, inner, max_size=3).map(kind) for kind in (dict, OrderedDict))
    return st.one_of(*sequences, *mappings, st.lists(KEYS, max_size=3).map(Counter))


@given(st.recursive(LEAVES, containers, max_leaves=8))
def test_packing_keeps_values_and_types(value):
    with np.printoptions(floatmode="unique"):
        assert repr(unpacked(packed([value, value], []), [])) == repr([value, value])


def test_packing_keeps_what_was_shared_and_where_a_generator_stood():
    whole, draws = np.arange(6.0).reshape(2, 3), random.Random(1)
    array, column, again, generator, chosen = unpacked(packed([whole, whole[::-1, 1], whole, draws, {3, 1}], []), [])
    column[0] = 9
    assert array is again and array[1, 1] == 9 and generator.random() == draws.random() and chosen == {1, 3}


def test_state_goes_on_in_a_run_that_starts_from_another(run):
    keys = {"gossip.rule": Undeclared, "liars": {"nodes": [1], "attack": Stale, "scale": 0.1}}
    later = run(*SMALL, "rounds=4", start_from=run(*SMALL, "rounds=5", **keys).folder, **keys)
    assert np.array_equal(later.models, run(*SMALL, "rounds=9", **keys).models)


LAST, BY_NODE, COUNT = np.zeros(1), {}, itertools.count(1)


def helper(row):
    LAST[:] += row[0]
    return row + LAST


def rule(mix, **attributes):
    return type("Own", (dog_mpi.Rule,), {"mix": mix, **attributes})


def closing_over(total):
    return lambda self, own, rows, weights: total.__iadd__(1) * own


class Boxed(dog_mpi.Rule):
    def __init__(self):
        self.box = SimpleNamespace()

    def mix(self, own, rows, weights):
        self.box.last = own
        return own


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (rule(lambda self, own, *_: self.seen.setdefault(0, own), seen={}), r"uses Own\.seen, which changes"),
        (rule(lambda self, own, *_: BY_NODE.setdefault(self.context.round, own)), "uses BY_NODE, which changes"),
        (rule(lambda self, own, *_: helper(own + 1)), "uses helper, which changes"),
        (rule(lambda self, own, *_: own / next(COUNT)), "uses COUNT, which changes"),
        (rule(closing_over(np.zeros(1))), "uses total, which changes"),
        (rule(lambda self, own, *_, seen={}: seen.setdefault(0, own)), "uses a default"),
        (rule(lambda self, own, *_: own * np.random.rand()), r"uses np\.random\.rand, which changes"),
        (rule(lambda self, own, *_: own * random.random()), r"uses random\.random, which changes"),
        (Boxed, r"keeps a SimpleNamespace in self\.box, which no checkpoint can hold"),
        (rule(CenteredClipping.mix, state=("centre",)), "names 'centre', which __init__ does not set"),
        (rule(CenteredClipping.mix, state="centre"), "must be a tuple of names"),
    ],
)
def test_state_that_cannot_be_carried_over_is_refused(run, kind, message):
    with pytest.raises(dog_mpi.InputError, match=message):
        run(*SMALL, "rounds=3", **{"gossip.rule": kind})


def test_module_torch_may_compute_in_a_rule_but_not_draw_from_its_global_generator(run):
    torch = pytest.importorskip("torch")
    keyed = rule(lambda self, own, *_: own * torch.rand(1, generator=torch.Generator().manual_seed(1)).item())
    assert run(*SMALL, "rounds=3", **{"gossip.rule": keyed}).models.any()
    with pytest.raises(dog_mpi.InputError, match=r"uses torch\.randn, which changes"):
        run(*SMALL, "rounds=3", **{"gossip.rule": rule(lambda self, own, *_: own * torch.randn(1).item())})
