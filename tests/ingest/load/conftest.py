import duckdb
import pytest

from sqlirt.database.connection import Database
from sqlirt.ingest.load import load, recorded
from sqlirt.ingest.sources.table import read_dataset


class Loader:
    """Loads into a database in memory, and reads what a fit would."""

    def __init__(self, connection):
        self.connection = connection
        self.database = Database(connection)

    def __call__(self, *files, **options):
        return load(self.database, files, **options)

    def rows(self, query):
        return self.connection.execute(query).fetchall()

    def settings(self, name=None, /, model=None, **overrides):
        return recorded(self.database, name, overrides, model)

    def dataset(self, name=None, /, **overrides):
        votes, model, _ = self.settings(name, **overrides)
        return read_dataset(self.connection, votes, model)


@pytest.fixture
def loader():
    with duckdb.connect() as connection:
        yield Loader(connection)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
