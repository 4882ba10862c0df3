from dataclasses import fields

import pytest

from sqlirt import EM, Gibbs, Model, Votes
from sqlirt.cli import flags
from sqlirt.cli.output import print_table
from sqlirt.store import Policy


def test_every_keyword_has_a_flag():
    keywords = {field.name for part in (Votes, Model, EM, Gibbs, Policy) for field in fields(part)}
    assert set(flags.ALL) == keywords | {"method"}


@pytest.mark.parametrize(
    ("name", "typed", "keyword"),
    [
        ("item", ["congress, rollnumber"], ["congress", "rollnumber"]),
        ("item", ["congress", "Vote Cast"], ["congress", "Vote Cast"]),
        ("yes", ['["Yes, strongly"]', "007"], ["Yes, strongly", "007"]),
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
        ("item_sd", "2", 2),
        ("keep_unanimous", False, False),
    ],
)
def test_flags_become_keywords(name, typed, keyword):
    assert flags.given({name: typed}) == {name: keyword}


def test_a_narrow_terminal_gets_every_value_whole(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr("typer.style", lambda text, bold: text)
    print_table(["who", "theta", "n_votes"], [["議員", -1.23456, 1234567], ["Ann Lee", None, 5]])
    assert capsys.readouterr().out.split("\n\n") == [
        "who       theta\n-------  ------\n議員     -1.235\nAnn Lee",
        "who      n_votes\n-------  -------\n議員     1234567\nAnn Lee        5\n",
    ]
