"""The report's tables."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.experiments.report.answer import model_bytes
from dog_mpi.experiments.report.statistics import Estimate, average_loss, estimate, fit_lines, loss_saved
from dog_mpi.experiments.report.study import Group, Study, short
from dog_mpi.files import write_csv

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


class Table(NamedTuple):
    name: str
    caption: str
    rows: list[dict[str, Any]]

    @property
    def header(self) -> list[str]:
        """The columns in which anything stands."""
        return [name for name in self.rows[0] if any(row[name] is not None for row in self.rows)]

    def texts(self) -> list[list[str]]:
        header = self.header
        return [[_text(row[name]) for name in header] for row in self.rows]

    def write(self, folder: Path) -> None:
        """In CSV, an estimate is two columns at full precision."""
        columns: dict[str, list[Any]] = {}
        for name in self.header:
            cells = [row[name] for row in self.rows]
            if any(isinstance(cell, Estimate) for cell in cells):
                columns[name] = [cell and cell.mean for cell in cells]
                columns[f"{name} (95% margin)"] = [cell and cell.margin for cell in cells]
            else:
                columns[name] = cells
        write_csv(folder / f"{self.name}.csv", list(columns), zip(*columns.values(), strict=True))
        head, *body = (" & ".join(map(latex, cells)) + r" \\" for cells in [self.header, *self.texts()])
        lines = [
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            r"\hline",
            head,
            r"\hline",
            *body,
            r"\hline",
            r"\end{tabular}",
        ]
        (folder / f"{self.name}.tex").write_text("\n".join(lines) + "\n", encoding="utf-8")


def latex(text: str) -> str:
    return re.sub(".", lambda match: LATEX.get(match[0], match[0]), text, flags=re.DOTALL)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def regrets(group: Group, kind: str) -> list[float] | None:
    values = [run.summary["regret"][kind] for _, run in sorted(group.by_seed().items())]
    return None if None in values else values


def results_table(study: Study) -> Table:
    rows = []
    for setting in study.settings:
        silent, central = setting.with_role("silent"), setting.with_role("centralized")
        for group in setting.groups:
            summaries = [run.summary for run in group.runs]
            saved = loss_saved(group, silent) if silent and silent is not group else None
            behind = loss_saved(central, group) if central and group.role == "talks" else None
            rows.append(
                {short(axis): label for axis, label in setting.labels.items()}
                | {
                    "method": group.method,
                    "average loss": average_loss(group),
                    "saved against silence": saved,
                    "behind centralized": behind,
                    "differences over": next((one.basis for one in (saved, behind) if one), None),
                    **{
                        f"{kind} regret": (values := regrets(group, kind)) and estimate(values)
                        for kind in ("static", "dynamic")
                    },
                    "step": summaries[0]["step_size"],
                    "rho": None if summaries[0]["rho"] is None else fmean(one["rho"] or 0 for one in summaries),
                    "model bytes": model_bytes(group),
                    "loop seconds": median(one["seconds"]["loop"] for one in summaries),
                    "runs": len(summaries),
                }
            )
    return Table(
        "results", "Means with 95% intervals. Differences are paired on the same samples; seconds are medians.", rows
    )


def regret_lines(study: Study, axis: str) -> Iterator[tuple[str, str, Array, Array, Array]]:
    """For each line of settings along `axis` and each method: the axis, samples, and (seeds, points) static regrets."""
    if axis not in study.numeric_axes():
        return
    for name, settings in study.lines_along(axis).items():
        for method in study.methods:
            groups = [group for setting in settings for group in setting.groups if group.method == method]
            values = [regrets(group, "static") or [] for group in groups]
            if len(groups) >= 3 and len({len(own) for own in values}) == 1 and values[0]:
                sizes = np.array(
                    [[group.runs[0].summary[key] for group in groups] for key in (axis, "samples")], dtype=float
                )
                yield name, method, sizes[0], sizes[1], np.array(values).T


def theorem_tables(study: Study) -> list[Table]:
    shape, growth = [], []
    for name, method, nodes, samples, values in regret_lines(study, "nodes"):
        a, b, explained = fit_lines(1 / nodes, (values / samples) ** 2)
        negative = int((values.mean(axis=0) < 0).sum())
        shape.append(
            {
                "setting": name or None,
                "method": method,
                "a": a,
                "b": b,
                "R^2": explained,
                "points with negative regret": negative,
            }
        )
    for name, method, rounds, _, values in regret_lines(study, "rounds"):
        power = fit_lines(np.log(rounds), np.log(values))[1] if (values > 0).all() else None
        growth.append(
            {
                "setting": name or None,
                "method": method,
                "exponent": power,
                "remark": None if power else "some regret is negative",
            }
        )
    tables = [
        Table("theorem", "The fit of (static regret / nT)^2 = a + b / n, made for each seed.", shape),
        Table("growth", "The exponent p in static regret ~ T^p, fitted for each seed.", growth),
    ]
    return [table for table in tables if table.rows]


def provenance_table(study: Study) -> Table:
    summaries = [run.summary for setting in study.settings for group in setting.groups for run in group.runs]
    facts = [
        {
            **one["provenance"]["versions"],
            "MPI library": one["provenance"]["mpi_library"],
            "kernels": one["kernels"],
            "hosts (ranks)": ", ".join(f"{host} ({ranks})" for host, ranks in one["provenance"]["hosts"].items()),
            "date": one["provenance"]["began"][:10],
        }
        for one in summaries
    ]
    return Table("provenance", "What the runs ran on.", list({repr(row): row for row in facts}.values()))
