"""The report's tables under real pdflatex: they compile, print their text, and stay on the page."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dog_mpi
from dog_mpi.experiments.report.lettering import Lettering
from dog_mpi.experiments.report.method_tables import measure_tables, provenance_table, results_table
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.statistics import Estimate
from dog_mpi.experiments.report.table import Table

pytestmark = pytest.mark.skipif(
    not shutil.which("pdflatex") and "CI" not in os.environ, reason="pdflatex is not installed"
)


def compiled(*tables, options="10pt", labels=None, around="%s"):
    """The PDF, uncompressed, with only the packages that the files ask for. TeX reports whatever leaves the page."""
    for table in tables:
        table.write_latex(Path(f"{table.name}.tex"), Lettering(labels or {}))
    inputs = "\n\n".join(rf"\input{{{table.name}}}" for table in tables)
    packages = {Path(f"{table.name}.tex").read_text().splitlines()[0].removeprefix("% Needs ") for table in tables}
    Path("paper.tex").write_text(
        rf"\pdfcompresslevel=0 \pdfobjcompresslevel=0 \documentclass[{options}]{{article}}\pagestyle{{empty}}"
        rf"{''.join(packages)}\begin{{document}}{around % inputs}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    job = subprocess.run(command, capture_output=True, timeout=120, env=os.environ | {"TEXMFVAR": str(Path.cwd())})
    log = Path("paper.log").read_text(errors="replace")
    assert job.returncode == 0, log[-1500:]
    assert not re.findall(r"(?:Overfull|Missing character|Float too large).*", log)
    return Path("paper.pdf").read_text(encoding="latin-1")


def printed(pdf):
    """Its letters and digits in their order, without spaces. Some signs come out as ?."""
    shown = " ".join(re.findall(r"\[(\(.*?\))\]TJ", pdf))
    return re.sub(r"\\\d{3}", "?", "".join(re.findall(r"\(((?:\\.|[^\\)])*)\)", shown)))


def names(*texts):
    return Table("names", "", [{"method": text, "loss": -1.5} for text in texts])


def test_a_sweeps_tables_with_greek_names():
    methods = {"β-gossip": {"algorithm.name": "dog"}, "Δ alone": {"algorithm.name": "local"}, "Ω": {"algorithm": "cog"}}
    content = {
        "base": {"nodes": 3, "rounds": 20, "regret.global_loss": True, "regret.path_budget": 1},
        "seeds": 2,
        "grid": {"data.beta": [0.1, 0.5], "method": methods},
    }
    (study,) = read_studies([dog_mpi.sweep(content, out="out", progress=False).folder])
    results = results_table(study)
    assert len(results.header) == 17
    pdf = compiled(results, *measure_tables(study), provenance_table(study))
    assert {"beta", "Delta", "Omega"} <= set(re.findall(r"/(\w+)", " ".join(re.findall(r"/CharSet \(.*?\)", pdf))))
    assert all(str(row["static regret"]).split()[0] in printed(pdf) for row in results.rows)


@pytest.mark.parametrize("size", [10, pytest.param(12, marks=pytest.mark.slow)])
def test_a_wide_and_long_table_keeps_every_cell(size):
    titles = [f"{'a long title ' * (column % 4)}{column}" for column in range(17)]
    rows = [
        {"method": f"name{row}x" + " WWW" * (row % 9)}
        | {title: Estimate(1000 * row + column + 0.5, 0.25) for column, title in enumerate(titles)}
        for row in range(80)
    ]
    text = printed(compiled(Table("wide", "", rows, frozenset((5, title) for title in titles)), options=f"{size}pt"))
    means = [mean.replace(",", "") for mean in re.findall(r"[\d,]+\.50", text.replace("0.25", " "))]
    assert all(
        any(mean.endswith(f"{1000 * row + column}.50") for mean in means) for row in (0, 5, 79) for column in range(17)
    )
    assert len(means) == 80 * 17 and text.count("name79x") == text.count("name0x") > 1


def test_names_longer_than_a_line_or_a_page():
    text = printed(compiled(names("W" * 900, "q " * 900), Table("title", "", [{"M" * 90: 1e-300, "n" * 90: 10**70}])))
    assert (text.count("W"), text.count("q"), text.count("M"), text.count("0")) == (900, 900, 90, 72)


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 11, 12])
def test_a_long_table_of_capitals_and_signs_stays_on_the_page(size):
    """It is not scaled, and these nearly fill the page."""
    units = ["FEDAVG ", "SlowMo, ", "MOMENTUM_0.9 ", "0.0447 ± ", "ΔΩ→æ", "中", "a: ", "bop"]
    rows = [{"method": unit * 20, "a": (unit * 13)[:13], "b": (unit * 26)[:26]} for unit in units] * 4
    tables = [Table("full", "", rows), *(Table(f"near{n}", "", [rows[0] | {"a": 10**n}] * 31) for n in range(6))]
    compiled(*tables, options=f"{size}pt")


def test_commands_and_specials_stay_text():
    text = printed(compiled(names(r"\input{x}", r"\end{tabular}", "[1cm]%after", "*a&b#c^^41~_", "a--b", "x\n\ny")))
    assert all(word in text for word in ("input", "tabular", "[1cm]%after", "*a&b#c^^41~", "a--b", "xy"))


def test_every_character_compiles_and_fits(caplog):
    blocks = range(0x500), range(0x1E00, 0x2300), range(0xFB00, 0xFB07), [0x4E2D, 0xFE0F, 0xFEFF, 0x1F415, 0x1D6FD]
    characters = [chr(code) for block in blocks for code in block]
    text = printed(compiled(names(*("".join(characters[at : at + 40]) for at in range(0, len(characters), 40)))))
    assert "[U+4E2D]" in text and "[U+1F415]" in text and not caplog.records


def test_a_labels_formula_may_hold_greek_letters():
    assert "/eta" in compiled(names("mine"), labels={"mine": "Zürich, $η_0 = 5 µ$"})


def test_accents_stay_on_their_letters():
    names("Győr Szűcs").write_latex(Path("names.tex"), Lettering({}))
    assert r"Gy\H{o}r Sz\H{u}cs & $-$1.5 \\" in Path("names.tex").read_text().splitlines()


def test_a_short_table_fits_a_float_in_one_of_two_columns():
    table = Table("short", "", [{"method": "dog", **dict.fromkeys("abcd", Estimate(0.0447, 0.0011))}] * 25)
    text = printed(compiled(table, options="twocolumn", around=r"\begin{table}%s\end{table}"))
    assert (text.count("method"), text.count("0.0447")) == (1, 100)


def test_a_long_table_has_its_titles_on_each_page_and_takes_no_number():
    pdf = compiled(names(*["dog"] * 200), around=r"%s\begin{table}\caption{next}\end{table}")
    assert printed(pdf).count("method") >= 4 and "Table1:next" in printed(pdf)
