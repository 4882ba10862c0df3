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


@pytest.fixture(scope="package")
def waves():
    return pictures.waves()


@pytest.fixture(scope="package")
def senate():
    return pictures.senate()


@pytest.fixture(scope="package")
def classes():
    return pictures.classes()
