"""Which models reach PostgreSQL."""

import sqlirt

VOTES = sqlirt.simulate("survey", subjects=40, items=12).votes


def pushed(remote):
    return remote.psql("SELECT DISTINCT model FROM irt.current_scores ORDER BY 1").split()


def test_a_local_model_goes_only_on_request(remote, monkeypatch):
    monkeypatch.setenv("SQLIRT_POSTGRES", remote.address)
    store = sqlirt.connect(":memory:")
    store.fit("survey", VOTES)
    store.fit("private", VOTES, to_postgres=False)
    assert remote.psql("SELECT count(*) FROM pg_namespace WHERE nspname = 'irt'") == "0"
    store.fit("open", VOTES, to_postgres=True)
    assert pushed(remote) == ["open"]
    store.configure("open", to_postgres=False)
    assert pushed(remote) == []


def test_an_address_that_no_model_needs_is_not_tried(monkeypatch, caplog):
    monkeypatch.setenv("SQLIRT_POSTGRES", "not an address")
    assert sqlirt.connect(":memory:").fit("survey", VOTES).published
    assert not caplog.messages
    sqlirt.connect(":memory:", postgres="not an address").fit("survey", VOTES)
    assert "--to-postgres" in caplog.text


def test_a_push_that_lacks_its_address_is_reported(caplog):
    sqlirt.connect(":memory:").fit("open", VOTES, to_postgres=True)
    assert "not brought up to date with 'open'" in caplog.text
