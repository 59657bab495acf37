"""Runs the examples in README.md and docs/: each page from top to bottom, in an empty folder.

A fenced block's info string says what is done with it:

    ini file=net.ini   written to that file, whatever its language
    python             run; a page's blocks share their names
    sh                 each command is run, and must succeed
    sh fails           the same, but will must refuse
    text output        each line must be part of what the block before it printed
    sh slow            run only under the marker `download`, as is any other block marked slow
    sh needs=gpu       not run, as CI lacks that

An example gets tiny made-up data for the names in support/made_up.py.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from support import ROOT, made_up, require, will

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *(`{3,})([^`\n]*)\n(.*?)^ *\1 *$", re.MULTILINE | re.DOTALL)
LACKING_IN_CI = {"needs=gpu", "needs=cluster"}
SETUP = ("pip install ", "python3 run.py ")
"""Lines that are passed over: they would install, or start this test again."""


def slow_blocks(page):
    blocks = FENCE.finditer(page.read_text(encoding="utf-8"))
    return [block for block in blocks if "slow" in block[2].split()]


def run_page(page, slow=False):
    """With `slow`, up to the last slow block, which may need the quick ones before it."""
    text = page.read_text(encoding="utf-8")[: slow_blocks(page)[-1].end() if slow else None]
    names, printed = {"__name__": "__main__"}, ""
    for block in FENCE.finditer(text):
        language, *marks = block[2].split() or [""]
        body, line = textwrap.dedent(block[3]), text.count("\n", 0, block.start(3))
        place = f"{page.name}:{line}"
        if LACKING_IN_CI.intersection(marks) or ("slow" in marks and not slow):
            continue
        if files := [Path(mark.removeprefix("file=")) for mark in marks if "file=" in mark]:
            files[0].parent.mkdir(parents=True, exist_ok=True)
            files[0].write_text(body, encoding="utf-8")
        if "output" in marks:
            for expected in body.splitlines():
                assert expected.strip() in printed.replace(os.sep, "/"), (
                    f"{place}: the example printed\n{printed}"
                )
            continue
        made_up.supply(body)
        if language == "python" and not files:
            printed = run_python(compile("\n" * line + body, str(page), "exec"), names)
        elif language == "sh":
            lines = body.replace("\\\n", " ").splitlines()
            commands = [each for each in lines if not each.startswith(SETUP)]
            printed = "".join(run_command(each, "fails" in marks, place) for each in commands)


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(code, names)
        except ModuleNotFoundError as error:
            require(error.name)
            raise
    return printed.getvalue()


def run_command(command, fails, place):
    program, *arguments = shlex.split(command, comments=True)
    if program == "mpiexec":
        return run_ranks(arguments)
    assert program == "will", f"{place}: this test cannot run {program}"
    assert not {"|", "&&", ";", "<"} & set(arguments), f"{place}: of a shell, only > works here"
    redirected = arguments[-2:-1] == [">"]
    result = will(*(arguments[:-2] if redirected else arguments))
    if result.exit_code and "will-nn[" in result.output and not os.environ.get("CI"):
        pytest.skip(f"{place} needs an extra: {result.output}")
    assert bool(result.exit_code) == fails, f"{place}: {command}\n{result.output}"
    if redirected:
        Path(arguments[-1]).write_text(result.stdout, encoding="utf-8")
    return result.output


def run_ranks(arguments):
    require("mpi4py")
    at, env = arguments.index("will"), os.environ | {"PYTHONPATH": str(ROOT)}
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, *arguments[:at], sys.executable, "-m", *arguments[at:]]
    return subprocess.check_output(command, env=env, text=True, timeout=120)


@pytest.mark.parametrize(
    ("page", "slow"),
    [
        *(pytest.param(page, False, id=page.name) for page in PAGES),
        *(
            pytest.param(page, True, id=f"{page.name}-slow", marks=pytest.mark.download)
            for page in filter(slow_blocks, PAGES)
        ),
    ],
)
def test_the_examples_run(page, slow, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    try:
        run_page(page, slow)
    finally:
        for file in tmp_path.glob("*.py"):  # two pages may use one name for their modules
            sys.modules.pop(file.stem, None)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[\w/-]+\.md)", prose(PAGES[0])))
    assert linked == {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}


def test_the_design_lists_the_folders_in_the_order_of_the_import_contract():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    table = prose(ROOT / "docs" / "design.md").split("| In `will/` |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines()[2:]]
    assert rows == [re.findall(r"\w+", layer) for layer in layers]


@pytest.mark.parametrize(
    "block",
    [
        "```python\nassert 1 == 2\n```",
        "- a list\n\n  ```python\n  assert 1 == 2\n  ```",
        "```sh\nwill -c missing.ini \\\n  --summary\n```",
        "```sh fails\nwill --version\n```",
        "```sh\nwil --version\n```",
        "```sh needs=time\nwill -c missing.ini --summary\n```",
        "```sh\nwill --version\n```\n```text output\nwont\n```",
    ],
)
def test_a_broken_example_is_noticed(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# A page\n\n{block}\n")
    with pytest.raises(AssertionError):
        run_page(page)
