"""Latent classes and types in PostgreSQL."""

import pytest
from support.polls import wave

import sqlirt
from sqlirt import EM, Model


def test_the_class_macros_answer_there_and_memberships_stay_private(remote, tmp_path):
    store = sqlirt.connect(tmp_path / "scores.duckdb", postgres=remote.address)
    votes = wave(1, 300, tiny=3).select("subject", "party", "item", "response")
    version = store.fit("c", votes, Model(classes=2), EM(), to_postgres=True)
    store.fit("t", votes, Model(inattentive=True, starts=2), EM(), to_postgres=True)

    def numbers(query):
        return [float(line) for line in remote.psql(query).split()]

    for call, column, here in [
        ("classes('c')", "share", version.classes()),
        ("class_items('c')", "upper", version.class_items()),
        ("memberships('c')", "probability", version.memberships()),
        ("classes_by('c', 'party')", "share", version.classes_by("party")),
        ("information_criteria('c')", "bic", version.information_criteria()),
        ("scores('t')", "theta", store.version("t").scores()),
    ]:
        assert numbers(f"SELECT {column} FROM irt.{call}") == pytest.approx(here[column].to_list())
    for call, words in {"scores('c')": "no ideal points", "ranks('t')": "mixes types"}.items():
        with pytest.raises(RuntimeError, match=words):
            remote.psql(f"SELECT * FROM irt.{call}")
    # The role goes with the transaction.
    stranger = (
        "BEGIN; CREATE ROLE outsider; GRANT USAGE ON SCHEMA irt TO outsider; "
        "GRANT SELECT ON ALL TABLES IN SCHEMA irt TO outsider; SET ROLE outsider; "
    )
    assert numbers(stranger + "SELECT count(*) FROM irt.all_memberships") == [0]
    assert min(numbers(stranger + "SELECT n FROM irt.classes_by('c', 'party')")) >= 10
