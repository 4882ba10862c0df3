import json

import numpy as np
import pytest

from sqlirt import SqlirtError, Votes


def test_survives_json():
    votes = Votes(
        "votes",
        item=("congress", "roll"),
        yes=np.array([1, 2]),
        no=range(4, 6),
        missing={9, None},
        levels={("80", 1.0): [1, [3, 4], 5]},
        attributes="region",
        value_labels={"pid3": {2.0: "Republican", 1: "Democrat"}},
    )
    again = Votes.from_dict(json.loads(json.dumps(votes.to_dict())))
    assert again == votes
    assert again.item_codings == {"80/1": [["1"], ["3", "4"], ["5"]]}
    assert list(again.value_labels["pid3"]) == ["2", "1"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"source": ""}, "name of a table"),
        ({"yes": 1}, "Give both"),
        ({"yes": [1, 2], "no": "2.0"}, "'2' has two meanings"),
        ({"yes": "Yea", "no": "nay", "missing": " YEA"}, "two meanings"),
        ({"levels": [1]}, "2 to 101"),
        ({"levels": range(102)}, "102 codes"),
        ({"levels": {1, 2, 3}}, "lowest first"),
        ({"levels": [1, 2], "yes": 1, "no": 2}, "levels by item"),
        ({"subject": [1]}, "name of a column"),
        ({"value_labels": {1: "Democrat"}}, "each column's codes"),
        ({"min_bridges": 0}, "whole number"),
        ({"colour": "red"}, "no setting 'colour'"),
    ],
)
def test_refuses(keywords, message):
    with pytest.raises(SqlirtError, match=message):
        Votes.from_dict({"source": "votes"} | keywords)
