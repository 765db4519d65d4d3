"""Builds the Cython kernels; everything else is in pyproject.toml."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildBesideSource(build_ext):
    """`python -m dog_mpi` in a checkout imports the checkout's package, so that must get the kernels too."""

    def run(self) -> None:
        super().run()
        self.copy_extensions_to_source()


kernels = Extension(
    "dog_mpi.kernels._compiled",
    ["dog_mpi/kernels/_compiled.pyx"],
    include_dirs=["dog_mpi/kernels/compiled", numpy.get_include()],
    depends=sorted(map(str, Path("dog_mpi/kernels/compiled").iterdir())),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    # The kernels rely on the written order of operations, which Intel's compiler does not keep by default. Without
    # fused multiply-adds, a vector lane and a scalar remainder round alike. -fno-fast-math resets the later flags.
    extra_compile_args=["-O3", "-g0", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"],
)
extensions = cythonize([kernels], build_dir="build")
for extension in extensions:
    extension.optional = True  # With no compiler, the NumPy definitions run.

setup(ext_modules=extensions, cmdclass={"build_ext": BuildBesideSource})
