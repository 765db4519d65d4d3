"""The manual is true of the code."""

import difflib
import re
import shlex
import sys

import pytest

from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class
from helpers.launch import ROOT, mpirun

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def test_every_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"(?sm)```.*?```|`[^`]*`|^    [^\n]*", "", page.read_text())
        for target in re.findall(r"\]\((?!http)([^)]+)\)", prose):
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            assert path.exists(), f"{page.name}: {target}"
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ], f"{page.name}: {target}"


def test_the_table_of_what_each_algorithm_allows():
    text = (ROOT / "docs/learning.md").read_text()
    lines = text[text.index("| algorithm |") :].partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    allowed = {row[0]: {name for name, cell in zip(header, row, strict=True) if cell == "yes"} for row in rows}
    assert allowed == {name: algorithm_class(name).sound_with for name in ALGORITHMS}


def test_the_page_on_robustness_shows_the_examples():
    shown = re.findall(r"(?s)```python\n(import.*?)```", (ROOT / "docs/robustness.md").read_text())
    for code, name in zip(shown, ("rule", "attack", "rule_with_state"), strict=True):
        assert (ROOT / f"examples/{name}.py").read_text().endswith(code) and code.count("\n") < 25


@pytest.mark.parametrize(("page", "example"), [("graphs", "graph"), ("communication", "codec")])
def test_a_page_shows_its_example(page, example):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text())
    assert (ROOT / f"examples/{example}.py").read_text().endswith(code)


def test_the_tutorials_script_gains_five_lines_and_loses_none():
    alone, together = ((ROOT / f"examples/train_{form}.py").read_text() for form in ("alone", "together"))
    diff = [line[0] + line[2:] for line in difflib.ndiff(alone.splitlines(), together.splitlines()) if line[2:]]
    changes = [line for line in diff if line[0] != " "]
    assert [line[0] for line in changes] == ["+"] * 5 and ";" not in together
    (shown,) = re.findall(r"(?s)```diff\n(.*?)```", (ROOT / "docs/tutorial-module.md").read_text())
    assert [line for line in shown.splitlines() if line.startswith("+")] == changes
    assert all(part.replace("\n\n", "\n") in "\n".join([*diff, ""]) for part in shown.split(" ...\n"))


@pytest.mark.slow
def test_the_page_on_writing_an_algorithm_runs(write):
    text = (ROOT / "docs/algorithms.md").read_text()
    for name, code in zip(
        ("momentum", "surprise", "edges", "test_it"), re.findall(r"(?s)```python\n(.*?)```", text), strict=True
    ):
        write(f"{name}.py", code)
    for command in re.findall(r"(?s)```sh\n(.*?)```", text):
        assert float(mpirun(None, *shlex.split(command)).stdout.partition("average loss")[2].split()[0]) < 0.1
    assert "1 passed" in mpirun(None, sys.executable, "-m", "pytest", "-q", "test_it.py").stdout
