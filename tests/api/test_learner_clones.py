"""River clones a pipeline step by step."""

import numpy as np
import pytest
from river import imblearn, preprocessing

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.comm.startup import world

FEATURES, LABELS = oracle.table()
SAMPLES = [
    (dict(zip("abc", row, strict=True)), label > 0) for row, label in zip(FEATURES.tolist(), LABELS, strict=True)
]


def learnt(pipeline, samples):
    for sample in samples:
        pipeline.learn_one(*sample)
    return pipeline[-1].model


def test_a_clone_of_a_pipeline_has_the_same_keys_and_has_learnt_nothing():
    with dog_mpi.Learner(world(), 3, step={"size": 0.1}, loss={"l2": 0.2}) as learner:
        pipeline = preprocessing.StandardScaler() | learner
        model, clone = learnt(pipeline, SAMPLES), pipeline.clone()
        other = pipeline.clone({list(pipeline.steps)[-1]: {"step": {"size": 0.2}}})
    with clone[-1], other[-1], dog_mpi.Learner(world(), 3, step={"size": 0.2}, loss={"l2": 0.2}) as longer:
        assert not clone[-1].rounds and np.array_equal(learnt(clone, SAMPLES), model)
        assert np.array_equal(learnt(other, SAMPLES), learnt(preprocessing.StandardScaler() | longer, SAMPLES))
    with pytest.raises(InputError, match="closed"):
        pipeline.clone()


def test_a_wrapper_clones_its_learner():
    with dog_mpi.Learner(world(), 3, step={"size": 0.1}) as learner:
        wrapper = imblearn.RandomOverSampler(learner, {False: 0.5, True: 0.5})
        with wrapper.clone().classifier as clone:
            assert clone is not learner and clone.learn_one(*SAMPLES[0]) == learner.learn_one(*SAMPLES[0])


def test_a_clone_with_attributes_goes_on_by_itself():
    with dog_mpi.Learner(world(), 3, algorithm="tracking") as learner:
        pipeline = preprocessing.StandardScaler() | learner
        before, clone = learnt(pipeline, SAMPLES[:30]), pipeline.clone(include_attributes=True)
        with clone[-1]:
            after = learnt(clone, SAMPLES[30:])
        assert np.array_equal(learner.model, before) and np.array_equal(learnt(pipeline, SAMPLES[30:]), after)
