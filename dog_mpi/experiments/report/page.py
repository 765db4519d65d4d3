"""Assembles the page and writes its files."""

import base64
import itertools
import shutil
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from dog_mpi import results
from dog_mpi.errors import InputError
from dog_mpi.experiments.report import answer, tables
from dog_mpi.experiments.report.comparisons import comparison_plates
from dog_mpi.experiments.report.portraits import featured, portrait_plates
from dog_mpi.experiments.report.study import Study, read_studies
from dog_mpi.experiments.report.style import SETTINGS, Plate
from dog_mpi.files import replacing, writing
from dog_mpi.progress import Progress
from dog_mpi.version import __version__

PAGE = "report.html"
MARK = ".dog_mpi-report"  # Shows that the folder's figures and tables are ours to replace.
DOTS_PER_INCH = 170
CSS_PIXELS_PER_INCH = 110


def write_report(folders: list[Path], out: Path) -> Path:
    studies = read_studies(folders)
    if not (out / MARK).exists() and any((out / name).exists() for name in (PAGE, "figures", "tables")):
        raise InputError(f"{out} holds files that the report would overwrite; choose another --out")
    with writing(f"the report in {out}"):
        for name in ("figures", "tables"):
            shutil.rmtree(out / name, ignore_errors=True)
            (out / name).mkdir(parents=True)
        (out / MARK).touch()
        sections = []
        with matplotlib.rc_context(SETTINGS), Progress("report", len(studies), "studies") as progress:
            for number, study in enumerate(studies, 1):
                sections.append(_section(study, out, f"{number}-" if len(studies) > 1 else ""))
                progress.update(number)
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
        with replacing(out / PAGE) as file:
            file.write(template.render(sections=sections, version=__version__))
    return out / PAGE


def _section(study: Study, out: Path, prefix: str) -> dict[str, Any]:
    found = [tables.results_table(study), *tables.theorem_tables(study), tables.provenance_table(study)]
    for table in found:
        table._replace(name=prefix + table.name).write(out / "tables")
    plates = itertools.chain(comparison_plates(study), portrait_plates(study))
    run = featured(study)[1].runs[0]
    return {
        "title": study.title,
        "headline": answer.headline(study),
        "sentences": answer.sentences(study),
        "warnings": answer.warnings(study),
        "tuning": study.tuning,
        "figures": [_saved(plate, out / "figures", prefix) for plate in plates],
        "one_rank": run.summary["ranks"] == 1,
        "graph_too_large": not (run.folder / results.EDGES).exists() and run.summary["graph"]["name"] != "all-reduce",
        "tables": found[:-1],
        "provenance": found[-1],
        "config": (run.folder / results.CONFIG).read_text(encoding="utf-8"),
    }


def _saved(plate: Plate, folder: Path, prefix: str) -> dict[str, Any]:
    name = prefix + plate.name
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plate.figure.savefig(folder / f"{name}.png", dpi=DOTS_PER_INCH)
        plate.figure.set_layout_engine("none")  # Laying out again would double the time.
        plate.figure.savefig(folder / f"{name}.pdf")
    return {
        "name": name,
        "caption": plate.caption,
        "width": round(plate.figure.get_figwidth() * CSS_PIXELS_PER_INCH),
        "png": base64.b64encode((folder / f"{name}.png").read_bytes()).decode(),
    }
