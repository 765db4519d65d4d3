"""Real installs of the last commit. These need a package index and a compiler: see .ci/run."""

import sys
from pathlib import Path

import pytest

from helpers.launch import ROOT, cli, mpirun, only_message

pytestmark = pytest.mark.cluster
PIP = sys.executable, "-m", "pip"
FROM_GIT = f"git+file://{ROOT}"


def gcc_with(flags):
    """An environment whose compiler puts these flags last, where they override those of setup.py."""
    Path("cc").write_text(f'#!/bin/sh\nexec gcc "$@" {flags}\n')
    Path("cc").chmod(0o755)
    return {"CC": str(Path("cc").absolute())}


def install(source, compiler):
    """Returns an environment in which Python finds that install."""
    flags = "-q", "--no-deps", "--no-cache-dir", "--target", "installed"
    mpirun(None, *PIP, "install", *flags, source, env=compiler, timeout=200)
    return {"PYTHONPATH": str(Path("installed").absolute())}


@pytest.mark.parametrize("way", ["wheel", "no compiler"])
def test_installs_outside_the_checkout(way):
    """The next test installs from git with a compiler."""
    # Optimising would take most of the time, and all other tests run on the optimised kernels.
    source, compiler = FROM_GIT, {"CC": "/no/such/cc"} if way == "no compiler" else gcc_with("-O0")
    if way == "wheel":
        mpirun(None, "git", "clone", "-q", ROOT, "clone")
        mpirun(None, *PIP, "wheel", "-q", "--no-deps", "./clone", env=compiler, timeout=200)
        (source,) = Path().glob("*.whl")
        assert list(Path("clone/dog_mpi/kernels").glob("_compiled.*.so"))  # For `python -m dog_mpi` in the checkout.
    job = mpirun(2, "installed/bin/dog-mpi", "rounds=10", "--out", "run", env=install(source, compiler))
    assert f"kernels: {'numpy' if way == 'no compiler' else 'compiled'}" in job.stdout
    assert Path("installed/dog_mpi/experiments/report/page.html").exists()


def test_kernels_that_a_compiler_has_reordered_are_refused():
    environment = install(FROM_GIT, gcc_with("-ffast-math -O1"))
    assert "wrong numbers" in only_message(cli(None, env=environment, status=1))
    assert "FAIL kernels" in cli(None, "doctor", env=environment, status=1).stdout
