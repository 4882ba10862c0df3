import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from support.commands import run
from support.stores import add_items, contents, held_open, run_sql

import sqlirt

SQLIRT = [sys.executable, "-m", "sqlirt"]


def as_json(*arguments, code=0):
    return json.loads(run(*arguments, "--json", code=code).stdout)


def test_the_demo_says_that_it_simulates_and_can_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SQLIRT_POSTGRES", "not an address")
    first = run("demo").stdout
    assert "Simulated" in first
    queries = [line for line in first.splitlines() if line.startswith("SELECT")]
    assert len(queries) == 3
    assert all(run("sql", "demo.duckdb", query).stdout in first for query in queries)
    run_sql("demo.duckdb", "CREATE TABLE mine AS SELECT 1")
    assert run("demo").stdout.endswith(first[first.index("Scores by party") :])
    assert run_sql("demo.duckdb", "FROM mine") == [(1,)]


def test_the_demo_leaves_a_users_file_alone(bare):
    before = bare.read_bytes()
    assert "left alone" in run("demo", bare, code=1).stderr
    assert bare.read_bytes() == before


def test_flags_and_a_spec_file_give_the_same_fit(bare, tmp_path):
    spec = tmp_path / "model.toml"
    spec.write_text(
        'link = "logit"\npositive = {party = "Right"}\nmax-shrink = 0.5\n'
        '[votes]\nsource = "votes"\nsubjects = "members"\nparty = "party"\nyes = "1"\nno = "0"\n'
        "[auto]\ntolerance = 0.01\n",
        encoding="utf-8-sig",
    )
    typed = "--subjects members --party party --yes 1 --no 0 --link logit --positive party=Right"
    result = run("fit", bare, "typed", *typed.split(), "--tolerance", 0.01, "--dims", 1)
    assert ("Version 1 is published" in result.stdout, result.stderr) == (True, "")
    run("fit", bare, "filed", "--where", "item > 9")
    run("fit", bare, "filed", "--spec", spec)
    *_, filed, typed = as_json("versions", bare)
    assert filed["specification"] == typed["specification"]
    assert as_json("configure", bare, "filed")[0]["max_shrink"] == 0.5
    run("fit", bare, "typed", "--unset", "link")
    assert as_json("versions", bare, "typed")[-1]["link"] == "probit"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "m", "--response", "cast"], "cast"),
        (["fit", "m", "--yes", "1", "--no", "-1"], "'0'"),
        (["fit", "m", "--item", "subject"], "onflict"),
        (["fit", "m", "--where", "false"], "no votes"),
        (["fit", "m", "--where", "subject % 2 = item % 2"], "unconnected"),
        (["fit", "m", "--chains", "2"], "does not take 'chains'"),
        (["fit", "m", "--method", "gibbs", "--cluster", "x"], "does not take 'cluster'"),
        (["fit", "m", "--positive", "Right"], "--positive: 'Right' has no '='"),
        (["fit", "m", "--spec", "absent.toml"], "cannot be read"),
        (["fit", "m", "--spec", __file__], "not TOML"),
        (["fit", "m", "--unset", "progress"], "no setting 'progress'"),
        (["fit", "m", "--where", "name = '\udcff'"], "UTF-8"),
        (["fit", ""], "name of the model"),
        (["refresh", "--threads", "0"], "threads is 0"),
        (["refresh", "--schema", "other"], "no model"),
        (["publish", "m", "9"], "no version 9"),
        (["prune", "--keep", "-1"], "keep is -1"),
        (["sql", "FROM irt.scores('senate')"], "senate"),
        (["sql", "SELEKT 1"], "syntax error"),
        (["sql", ""], "empty"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(path, arguments, message):
    before = path.read_bytes()
    result = run(arguments[0], path, *arguments[1:], code=1)
    assert result.stderr.startswith("Error: ") and message in result.stderr
    assert result.stdout == ""
    assert path.read_bytes() == before


def test_exit_codes_and_json_through_a_models_life(path):
    assert run("refresh", path, "--quiet").output == ""
    run("status", path, "--check")
    run_sql(path, "DELETE FROM votes WHERE item > 30")
    assert as_json("status", path, "--check", code=5)[0]["state"] == "stale"
    with held_open(path):
        assert as_json("refresh", path, "--lock-timeout", 0, code=4)[0]["outcome"] == "waiting"
        assert as_json("pin", path, "m", 1, "--lock-timeout", 0, code=4)["exit_code"] == 4
    assert "The input shrank" in run("refresh", path, "--quiet", code=3).stderr
    assert "m 2 is held" in run("versions", path).stdout
    assert "had been held" in run("publish", path, "m", 2).stderr
    run("pin", path, "m", 1)
    assert as_json("prune", path, "--keep", 1) == [{"model": "m", "removed": []}]
    run("unpin", path, "m", 1)
    assert "Pruned version 1" in run("prune", path, "--keep", 1).stdout
    assert "Not converged" in run("fit", path, "m", "--method=em", "--max-sweeps=1", code=3).stderr
    run("configure", path, "m", "--individuals")
    assert as_json("export", path, path.with_name("scores.csv"))["files"][0].endswith("scores.csv")


def test_verbose_logs_each_step(path):
    add_items(path)
    assert "INFO m: Read the votes" in run("refresh", path, "-v").stderr


def test_users_text_stays_text(bare):
    query = (
        "SELECT '[red]a[/]' || chr(27) || '[2J' || chr(10) AS \"[b]\", 'nan'::DOUBLE AS x, 1 AS x"
    )
    assert run("sql", bare, query).stdout.splitlines()[::2] == [
        "[b]                   x  x",
        r"[red]a[/]\x1b[2J\n  nan  1",
    ]
    assert as_json("sql", bare, query) == [{"[b]": "[red]a[/]\x1b[2J\n", "x": None, "x_1": 1}]


def test_csv_keeps_every_digit_and_runs_no_formula(bare):
    printed = run("sql", bare, "SELECT '=1+1' AS who, -1 / 3 AS theta, [1] AS l", "--csv").stdout
    assert printed.splitlines()[1] == f'"\'=1+1",{-1 / 3},"[1]"'


def test_sql_prints_every_type_and_says_where_it_stops(bare):
    query = "SELECT TIMESTAMPTZ '2024-01-02' AS t, [1.5] AS l, MAP {'a': 1} AS m FROM range(3)"
    [first, _, _] = as_json("sql", bare, query)
    assert (first["t"][:10], first["l"], first["m"]) == ("2024-01-02", [1.5], {"a": 1})
    assert "first 2 rows" in run("sql", bare, query, "--limit", 2).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "{}", "FROM irt.scores('m')"]])
def test_light_commands_load_no_numerical_library(path, arguments):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sqlirt",
        *(a.format(path) for a in arguments),
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert not loaded & {"numpy", "polars", "pyarrow", "scipy", "pandas"}
    assert ("duckdb" in loaded) == ("sql" in arguments)


def test_an_export_is_not_refreshed(path):
    run("export", path, copy := path.with_name("copy.duckdb"))
    for command in ("refresh", "status"):
        assert run(command, copy, code=1).stderr.startswith("Error: This file is an export")


@pytest.mark.parametrize(
    "line", ["refresh URL", "load DB URL", "export DB URL", "refresh DB URL", "fit DB URL"]
)
def test_an_address_in_the_wrong_place_does_not_show_its_password(path, line):
    places = {"DB": path, "URL": "postgresql://me:hunter2@127.0.0.1/votes"}
    said = run(*(places.get(word, word) for word in line.split()), code=1).stderr
    assert "SQLIRT_POSTGRES" in said and "hunter2" not in said


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_fit(path):
    before = contents(path, "irt")
    endless = "FROM votes WHERE (SELECT sum(hash(range)) FROM range(100000000000)) > 0"
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*SQLIRT, "fit", path, "m", "--source", endless],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"m: read") < 3:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 130
    assert b"Interrupted" in shown and b"Traceback" not in shown
    assert contents(path, "irt") == before


def test_cces_and_michigan_from_the_command_line(public, tmp_path):
    path, data = tmp_path / "public.duckdb", public / "data"
    cces = f"FROM '{data / 'cces' / 'cces18_sample.csv'}'"
    flags = "--wide CC18_* --yes 1 --no 2 --party pid3 --positive party=2"
    run("fit", path, "cces", "--source", cces, *flags.split())
    ordered = "SELECT party FROM irt.scores_by_party('cces') WHERE party < '4' ORDER BY mean"
    assert [line["party"] for line in as_json("sql", path, ordered)] == ["1", "3", "2"]

    votes, items = (
        f"FROM '{data / 'michigan_2023' / name}.csv'" for name in ("votes", "rollcalls")
    )
    flags = "--subject people_id --item roll_call_id --response vote --yes 1 --no 2 --missing 3,4"
    michigan = ["fit", path, "mi", "--source", votes, "--items", items, *flags.split()]
    assert "2 unconnected groups" in run(*michigan, code=1).stderr
    run(*michigan, "--by", "chamber", "--method", "em")
    assert sqlirt.connect(path).models() == ["cces", "mi/House", "mi/Senate"]
