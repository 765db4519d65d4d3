"""A short run, and what must be equal however it is laid out on ranks."""

import numpy as np

N = 6
SHORT = f"nodes={N}", "rounds=45", "step.size=0.1", "output.block_rounds=7"


def assert_same(results, exact=True):
    first, *others = results
    for other in others:
        if exact:
            assert np.array_equal(other.models, first.models)
        np.testing.assert_allclose(other.models, first.models, rtol=1e-9)
        for column in ("average_loss", "disagreement", "model_bytes"):
            np.testing.assert_allclose(other.rounds[column], first.rounds[column], rtol=1e-12 if exact else 1e-9)
        np.testing.assert_allclose(other.nodes["average_loss"], first.nodes["average_loss"], rtol=1e-9)
        assert other.summary["regret"]["static_comparator_loss"] == first.summary["regret"]["static_comparator_loss"]
