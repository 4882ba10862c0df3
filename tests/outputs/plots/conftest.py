import pytest
from support import pictures


@pytest.fixture(scope="package")
def legislature():
    return pictures.legislature()


@pytest.fixture(scope="package")
def survey():
    return pictures.survey()


@pytest.fixture(scope="package")
def court():
    return pictures.court()
