"""Assembles the page and writes its files."""

import base64
import itertools
import warnings
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib

from dog_mpi import results
from dog_mpi.errors import InputError, listing, suggestion
from dog_mpi.experiments.report import answer, method_tables
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.figures.graph import trust_figures
from dog_mpi.experiments.report.figures.one_run import featured, run_figures
from dog_mpi.experiments.report.figures.overview import overview_figures
from dog_mpi.experiments.report.figures.style import MATPLOTLIB_SETTINGS, ReportFigure
from dog_mpi.experiments.report.folder import PAGE, report_folder
from dog_mpi.experiments.report.headline import opening_of
from dog_mpi.experiments.report.lettering import SEPARATORS, Lettering
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.statistics import final_values, simulated_seconds
from dog_mpi.experiments.report.study import Study, short
from dog_mpi.experiments.report.table import Table
from dog_mpi.experiments.report.topics import costs, liars, own_loop, simulated_time, sites, to_target
from dog_mpi.experiments.report.topics.theorem import theorem_figures, theorem_tables
from dog_mpi.experiments.report_options import ReportOptions
from dog_mpi.results.costs import COSTS, SIZES
from dog_mpi.results.curves import MEASURES, NEEDS_NETWORK, X_AXES
from dog_mpi.support.progress import Progress
from dog_mpi.version import __version__

DOTS_PER_INCH = 220
CSS_PIXELS_PER_INCH = 140
MOST_ROWS_ON_THE_PAGE = 300


class Image(NamedTuple):
    name: str
    caption: str
    width: int
    png: str  # In base 64.


def write_report(folders: list[Path], out: Path, options: ReportOptions | None = None) -> Path:
    studies = read_studies(folders, options)
    _check_names(studies, options or ReportOptions())
    _check_recorded(studies)
    with report_folder(out) as draft:
        for name in ("figures", "tables"):
            (draft / name).mkdir()
        sections = []
        with matplotlib.rc_context(MATPLOTLIB_SETTINGS), Progress("report", len(studies), "studies") as progress:
            for number, study in enumerate(studies, 1):
                sections.append(_section(study, draft, f"{number}-" if len(studies) > 1 else ""))
                progress.update(number)
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
        question = "What did the runs cost?" if all(study.costs for study in studies) else "Did talking help?"
        page = template.render(
            question=question, sections=sections, version=__version__, most_rows=MOST_ROWS_ON_THE_PAGE
        )
        (draft / PAGE).write_text(page, encoding="utf-8")
    return out / PAGE


def _check_names(studies: list[Study], options: ReportOptions) -> None:
    """A choice that applies to nothing is a mistake, not something to pass over."""
    settings = [setting for study in studies for setting in study.settings]
    methods = list(dict.fromkeys(method for study in studies for method in study.methods))
    for word in options.baseline:
        if not any(setting.named(word) for setting in settings):
            raise InputError(
                f"the baseline {word!r} is none of the methods that finished: {listing(map(repr, methods))}"
            )
    names = [*methods, *(setting.name for setting in settings), *X_AXES, *COSTS, *SIZES]
    names += [name for study in studies for name in study.measures]
    names += [str(word) for setting in settings for pair in setting.labels.items() for word in pair]
    known = {*names, *(part for name in names for part in SEPARATORS.split(name))}
    for name in options.labels:
        if name not in known and short(name) not in known:
            raise InputError(f"there is nothing named {name!r} to label{suggestion(name, known)}")


def _check_recorded(studies: list[Study]) -> None:
    groups = [group for study in studies for group in study.groups]
    is_own_loop = all(study.is_own_loop for study in studies)
    for name in {name: None for study in studies for name in study.options.measure}:
        if not any(final_values(group, MEASURES[name]) for group in groups):
            needs = MEASURES[name].needs_in(is_own_loop)
            raise InputError(f"no run recorded its {MEASURES[name].title}, which needs {needs}")
    if any("simulated-seconds" in study.options.x for study in studies) and not any(map(simulated_seconds, groups)):
        raise InputError(f"no run has a simulated time, {NEEDS_NETWORK}")
    aimed = [(study.target, run) for study in studies for run in study.runs if study.target]
    if aimed and not any(target.is_recorded(run.rounds) for target, run in aimed):
        target, needs = aimed[0][0], aimed[0][0].measure.needs_in(is_own_loop)
        raise InputError(f"the target is {target}, but no run has a curve of that, which needs {needs}")


def _section(study: Study, out: Path, prefix: str) -> dict[str, object]:
    def written(*found: Table) -> list[Table]:
        named = [table._replace(name=prefix + table.name) for table in found]
        for table in named:
            table.write_csv(out / "tables" / f"{table.name}.csv")
            table.write_latex(out / "tables" / f"{table.name}.tex", Lettering(study.options.labels))
        return named

    group = featured(study)
    run, by_site = group.runs[0], sites.site_results(group) if study.shows_learning else []
    of_learning = itertools.chain(
        overview_figures(study),
        theorem_figures(study),
        curve_figures(study),
        simulated_time.time_figures(study),
        sites.site_figures(study, by_site),
        trust_figures(study),
    )
    figures = itertools.chain(
        costs.cost_figures(study), of_learning if study.shows_learning else [], run_figures(study, group)
    )
    summed_up = [
        *costs.cost_tables(study),
        *to_target.target_tables(study),
        *method_tables.held_out_tables(study),
        *method_tables.measure_tables(study),
        *method_tables.ratio_tables(study),
    ]
    return {
        "title": study.title,
        **opening_of(study)._asdict(),
        "target_sentences": to_target.target_sentences(study),
        "disclosures": [*own_loop.disclosures(study), *liars.disclosures(study), *answer.disclosures(study)],
        "warnings": [
            *costs.warnings(study),
            *own_loop.warnings(study),
            *liars.warnings(study),
            *answer.warnings(study),
        ],
        "tuning": study.tuning,
        "figures": [_saved(figure, out / "figures", prefix) for figure in figures],
        "one_rank": run.summary["ranks"] == 1,
        "graph_too_large": not (run.folder / results.EDGES).exists() and run.summary["graph"]["name"] != "all-reduce",
        "tables": written(*summed_up, method_tables.results_table(study), *theorem_tables(study)),
        "has_several_settings": len(study.settings) > 1,
        "bottlenecks": simulated_time.bottleneck_sentences(study),
        "time_tables": written(*simulated_time.time_tables(study)),
        "site_sentences": [*sites.site_sentences(by_site), *liars.distrust_sentences(study)],
        "sites_heading": "Nodes" if study.is_own_loop else "Sites",
        "site_tables": written(*sites.site_tables(by_site)),
        "provenance": written(method_tables.provenance_table(study))[0],
        "config": own_loop.keys_given(run) if run.is_own_loop else (run.folder / results.CONFIG).read_text("utf-8"),
    }


def _saved(drawn: ReportFigure, folder: Path, prefix: str) -> Image:
    name, figure = prefix + drawn.name, drawn.figure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(folder / f"{name}.png", dpi=DOTS_PER_INCH)
        figure.set_layout_engine("none")  # Laying out again would double the time.
        figure.savefig(folder / f"{name}.pdf")
    Table(name, drawn.caption, drawn.data).write_csv(folder / f"{name}.csv")
    png = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
    return Image(name, drawn.caption, round(figure.get_figwidth() * CSS_PIXELS_PER_INCH), png)
