import pytest
from support.postgres import running_server


@pytest.fixture(scope="session")
def server():
    with running_server() as server:
        yield server


@pytest.fixture
def remote(server):
    """The server, with its database emptied."""
    server.psql(
        'DROP SCHEMA IF EXISTS public, private, irt, "My scores" CASCADE', "CREATE SCHEMA public"
    )
    return server
