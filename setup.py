"""Builds the Cython kernels; everything else is in pyproject.toml."""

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
    include_dirs=["dog_mpi/kernels"],
    depends=["dog_mpi/kernels/loops.h", "dog_mpi/kernels/elementary.h"],
    # Without fused multiply-adds, a vector lane and a scalar remainder round alike.
    extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"],
)
extensions = cythonize([kernels], build_dir="build")
for extension in extensions:
    extension.optional = True  # With no compiler, the NumPy definitions run.

setup(ext_modules=extensions, cmdclass={"build_ext": BuildBesideSource})
