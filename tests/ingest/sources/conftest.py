import duckdb
import pytest
from support.reading import from_database, from_frame


@pytest.fixture(params=[from_frame, from_database], ids=["frame", "database"])
def read(request):
    return request.param


@pytest.fixture
def connection():
    with duckdb.connect() as opened:
        yield opened
