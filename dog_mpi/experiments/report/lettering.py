"""Names as they stand in figures and in LaTeX. Only a label that the user gave as such may hold mathematics."""

import re
import textwrap
from collections.abc import Mapping

from dog_mpi.experiments.report.latex.characters import as_latex, formula_as_latex
from dog_mpi.experiments.report.study import short
from dog_mpi.results.costs import COSTS, SIZES
from dog_mpi.results.curves import MEASURES, X_AXES

MATHEMATICS = re.compile(r"((?<!\\)\$.+?(?<!\\)\$)")
SEPARATORS = re.compile(r"(, | = )")  # Between the parts of a name such as "beta = 0.1, ring".


class Lettering:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = {short(name): text for name, text in labels.items()} | dict(labels)
        for name, text in labels.items():
            if name in MEASURES:
                self._labels |= dict.fromkeys([MEASURES[name].title, MEASURES[name].axis_title(None)], text)
            elif named := (X_AXES | COSTS | SIZES).get(name):
                self._labels[named.title] = text

    def for_figure(self, name: str, width: int = 60) -> str:
        """In lines of about `width` characters. Matplotlib cannot read a formula that spans two."""
        text = "".join(self._labels.get(part, part.replace("$", r"\$")) for part in self._parts(name))
        formulas = iter(MATHEMATICS.findall(text))
        wrapped = textwrap.fill(MATHEMATICS.sub("\0", text.replace("\0", "")), width)
        return re.sub("\0", lambda _: next(formulas), wrapped)

    def for_latex(self, name: str) -> str:
        return "".join(
            _label_in_latex(self._labels[part]) if part in self._labels else as_latex(part)
            for part in self._parts(name)
        )

    def _parts(self, name: str) -> list[str]:
        return [name] if name in self._labels else SEPARATORS.split(name)


def _label_in_latex(label: str) -> str:
    parts = enumerate(MATHEMATICS.split(label))  # Text and formulas take turns.
    return "".join(formula_as_latex(part) if place % 2 else as_latex(part.replace(r"\$", "$")) for place, part in parts)
