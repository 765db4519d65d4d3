"""Every key that may name the user's own code explains a mistake in the same way."""

import re

import pytest

from dog_mpi import InputError

# Each key, and the end of its message for an object that is of no use.
KEYS = {
    "algorithm.name": "must be a subclass of dog_mpi.Algorithm that defines learn",
    "loss.name": "must be a subclass of dog_mpi.Loss that defines value and slope",
    "model.name": "must give a torch.nn.Module or a dog_mpi.Model, not float",
    "gossip.rule": "must be a subclass of dog_mpi.Rule that defines mix",
    "liars.attack": "must be a subclass of dog_mpi.Attack that defines send or send_to or learns_wrong_labels",
    "data.stream": "must be a function of the node's number",
}


@pytest.mark.parametrize("key", KEYS)
def test_a_wrong_name_or_object_is_explained(run, write, key):
    write("broken.py", "1 / 0")
    messages = {
        "math:pi": f"pi {re.escape(KEYS[key])}",
        "math:tau2": "math has no 'tau2'",
        "nowhere:Thing": "cannot import nowhere",
        "broken.py:Thing": "importing .*broken.py failed at .*broken.py, line 1: ZeroDivisionError",
        "misspelt": r"file\.py:\w+, not 'misspelt'",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=f"^{key}.*{message}"):
            run("nodes=3", "rounds=2", "liars.nodes=[0]", f"{key}={name}")
