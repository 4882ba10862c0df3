from dataclasses import dataclass, fields

import click
import pytest
from click.testing import CliRunner
from support.commands import run

from sqlirt import EM, Gibbs, Model, SqlirtError, Votes
from sqlirt.cli import app, flags
from sqlirt.cli.output import print_table
from sqlirt.spec import Policy
from sqlirt.spec.settings import check_choices, setting, settings_of


def test_every_keyword_has_a_flag():
    keywords = {field.name for part in (Votes, Model, EM, Gibbs, Policy) for field in fields(part)}
    assert set(flags.ALL) == keywords | {"method"}


def test_a_new_field_brings_its_flag_and_help(monkeypatch):
    @dataclass
    class Part:
        colour: str = setting("red", "The paint.", choices={"red": 1, "blue": 2})
        coats: int | None = setting(None, "How often.")
        dry: bool = setting(False, "Wait.")
        rooms: list[str] | None = setting(None, "Where.")

    monkeypatch.setattr(flags, "ALL", settings_of(Part))
    seen = {}

    @click.command()
    @flags.with_flags({"Part": flags.ALL})
    def paint(**typed):
        seen.update(flags.given(typed))

    CliRunner().invoke(paint, ["--colour", "blue", "--coats", "2", "--no-dry", "--rooms", "a,b"])
    assert seen == {"colour": "blue", "coats": 2, "dry": False, "rooms": ["a", "b"]}
    shown = CliRunner().invoke(paint, ["--help"], terminal_width=200).output
    assert "The paint. One of red, blue. By default, red." in shown
    with pytest.raises(SqlirtError, match="colour is 'green'"):
        check_choices(Part("green"))


@pytest.mark.parametrize(
    ("name", "typed", "keyword"),
    [
        ("item", ["congress, rollnumber"], ["congress", "rollnumber"]),
        ("item", ["congress", "Vote Cast"], ["congress", "Vote Cast"]),
        ("yes", ['["Yes, strongly"]', "007"], ["Yes, strongly", "007"]),
        ("yes", ["Yes, always,Yes, I do", "Yea, aye"], ["Yes, always", "Yes, I do", "Yea", "aye"]),
        ("levels", ["Strongly agree, agree, No, never"], ["Strongly agree", "agree", "No, never"]),
        ("wide", ["In all, is it fair?", "[0-9]*"], ["In all, is it fair?", "[0-9]*"]),
        ("levels", ["3,2,1"], ["3", "2", "1"]),
        ("levels", ["[[1, 2], 3]"], [[1, 2], 3]),
        ("levels", ["q1=1,2,3", "q*=a,b"], {"q1": ["1", "2", "3"], "q*": ["a", "b"]}),
        ("positive", ["name=CRUZ, Ted"], [{"name": "CRUZ, Ted"}]),
        (
            "positive",
            ['{"party": 200, "term": 5}', "subject=007"],
            [{"party": 200, "term": 5}, {"subject": "007"}],
        ),
        ("signs", ["-1"], -1),
        ("signs", ["wall=1,daca=-1"], {"wall": 1, "daca": -1}),
        ("subject_priors", ["Black=-2,0.1", "007=1,1"], {"Black": [-2, 0.1], "007": [1, 1]}),
        ("walk_variance", ["learned"], "learned"),
        ("walk_variance", ["0.1"], 0.1),
        ("covariates", ["party,age=numeric"], {"party": "auto", "age": "numeric"}),
        (
            "value_labels",
            ["pid3:1=Democrat", "pid3:2=GOP"],
            {"pid3": {"1": "Democrat", "2": "GOP"}},
        ),
        ("item_sd", ["2"], 2),
        ("cluster", ["tcp://a,b"], "tcp://a,b"),
        ("assertions", ["SELECT 1, 2"], ["SELECT 1, 2"]),
        ("keep_unanimous", False, False),
    ],
)
def test_flags_become_keywords(name, typed, keyword):
    assert flags.given({name: typed}) == {name: keyword}


def test_a_narrow_terminal_gets_every_value_whole(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr("click.style", lambda text, bold: text)
    print_table(["who", "theta", "n_votes"], [["議員", -1.23456, 1234567], ["Ann Lee", None, 5]])
    assert capsys.readouterr().out.split("\n\n") == [
        "who       theta\n-------  ------\n議員     -1.235\nAnn Lee",
        "who      n_votes\n-------  -------\n議員     1234567\nAnn Lee        5\n",
    ]


def test_each_command_has_its_own_help_with_every_flag():
    listing = " ".join(run("--help").output.split())
    for name, command in app.commands.items():
        assert f"{name} {command.callback.__doc__.splitlines()[0]}" in listing
        shown = run(name, "--help").output
        assert all(p.opts[0] in shown for p in command.params if isinstance(p, click.Option))
