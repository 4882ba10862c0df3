"""The manual's examples run and print what it shows, and its links lead somewhere.

The `sh`, `python` and `sql` blocks of a page run in order, in a folder that holds the demo's file
and the public `data/`. SQL goes to the database that the page named last. An `output` block shows
lines that the block before it prints. `<!-- not run -->` on the line above a block passes it over.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import duckdb
import pytest
from support.commands import run

from sqlirt import EM, Gibbs, Model, Votes

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
# On another processor a last digit may differ. Chains take another path there, which moves their
# results by a few standard errors: less where they only mend EM's answer.
LEEWAY = {"It was sampled": 0.04, "mended by sampling": 0.015}
# The pages whose every question is one statement, on a read-only connection of DuckDB alone.
FOR_ANY_READER = {"poll.md", "tracker.md"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.duckdb"
    run("demo", path)
    return path


def run_shell(script):
    """Plain sqlirt commands run in this process, which saves a second each."""
    lines = script.replace("\\\n", " ").splitlines()
    if all(line.startswith("sqlirt ") and not re.search(r"[|$]", line) for line in lines):
        return "".join(run(*expanded(line)[1:]).output for line in lines)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def expanded(line):
    words = shlex.split(line, comments=True)
    files = [sorted(Path().glob(word)) if word.startswith("data/") else [] for word in words]
    return [each for word, found in zip(words, files, strict=True) for each in found or [word]]


def words_and_numbers(line):
    number = r"-?\d\.\d+(?:e-\d+)?"
    return re.sub(number, "#", line).split(), [float(each) for each in re.findall(number, line)]


def leeway_in(path):
    verdicts = run("sql", path, "SELECT convergence FROM irt.versions", "--json").output
    return max((leeway for words, leeway in LEEWAY.items() if words in verdicts), default=0)


def assert_shows(shown, printed, leeway):
    lines = [words_and_numbers(line) for line in printed.splitlines()]
    for line in shown.splitlines():
        if line.strip("-. "):
            words, numbers = words_and_numbers(line)
            digits = min(map(len, re.findall(r"\d\.(\d+)", line)), default=0)
            close = pytest.approx(numbers, abs=max(leeway, 0.003, 1.5 * 10**-digits))
            assert (words, close) in lines, f"{line}\nvs\n{printed}"


def assert_any_reader_can_ask(path, question):
    with duckdb.connect(path, read_only=True) as connection:
        [statement] = connection.extract_statements(question)
        assert connection.execute(statement).fetchall()


@each_page
def test_the_examples_run(page, demo, tmp_path, monkeypatch, request):
    text = page.read_text(encoding="utf-8")
    blocks = [block for block in BLOCK.finditer(text) if not block[1]]
    if any("data/" in block[3] for block in blocks):
        (tmp_path / "data").symlink_to(request.getfixturevalue("public") / "data")
    shutil.copy(demo, tmp_path)
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for block in blocks:
        language, code = block[2], block[3]
        database = [demo.name, *re.findall(r"\w+\.duckdb", text[: block.start()])][-1]
        if language == "sh":
            printed = run_shell(code)
        elif language == "sql":
            printed = run("sql", database, code).output
            if page.name in FOR_ANY_READER:
                assert_any_reader_can_ask(database, code)
        elif language == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))  # for a traceback's line numbers
            exec(compile(padding + code, page, "exec"), names)
        elif language == "output":
            assert_shows(code, printed, leeway_in(database))
        else:
            assert language == "text"


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    for file, anchor in LINK.findall(prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) <= {ROOT / file for file, _ in LINK.findall(prose(readme))}


@pytest.mark.parametrize(
    ("kind", "page"), [(Votes, "votes"), (Model, "models"), (EM, "models"), (Gibbs, "models")]
)
def test_every_keyword_has_a_line_in_a_table(kind, page):
    first_cells = re.findall(r"^\|([^|]*)", prose(ROOT / f"docs/{page}.md"), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    assert {field.name for field in fields(kind)} <= listed
