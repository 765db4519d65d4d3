"""Names as they stand in figures and in LaTeX. Only a label that the user gave as such may hold mathematics."""

import re
import textwrap
from collections.abc import Callable, Mapping

from dog_mpi.experiments.report.study import short
from dog_mpi.results.curves import MEASURES, X_AXES

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
} | {character: f"\\{character}" for character in "&%$#_{}"}
MATHEMATICS = re.compile(r"((?<!\\)\$.+?(?<!\\)\$)")
SEPARATORS = re.compile(r"(, | = )")  # Between the parts of a name such as "beta = 0.1, ring".


class Lettering:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = {short(name): text for name, text in labels.items()} | dict(labels)
        for name, text in labels.items():
            if name in MEASURES:
                self._labels |= dict.fromkeys([MEASURES[name].title, MEASURES[name].axis_title(None)], text)
            elif name in X_AXES:
                self._labels[X_AXES[name].title] = text

    def for_figure(self, name: str, width: int = 60) -> str:
        """In lines of about `width` characters. Matplotlib cannot read a formula that spans two."""
        text = self._spelled(name, lambda plain: plain.replace("$", r"\$"), str)
        formulas = iter(MATHEMATICS.findall(text))
        wrapped = textwrap.fill(MATHEMATICS.sub("\0", text.replace("\0", "")), width)
        return re.sub("\0", lambda _: next(formulas), wrapped)

    def for_latex(self, name: str) -> str:
        return self._spelled(name, escape_latex, _label_in_latex)

    def _spelled(self, name: str, as_text: Callable[[str], str], as_label: Callable[[str], str]) -> str:
        parts = [name] if name in self._labels else SEPARATORS.split(name)
        return "".join(as_label(self._labels[part]) if part in self._labels else as_text(part) for part in parts)


def escape_latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def _label_in_latex(label: str) -> str:
    parts = MATHEMATICS.split(label)  # Text and formulas take turns.
    return "".join(part if place % 2 else escape_latex(part.replace(r"\$", "$")) for place, part in enumerate(parts))
