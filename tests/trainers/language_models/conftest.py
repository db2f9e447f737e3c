import pytest

from tests.trainers.language_models.tiny import import_trainers, write_rows


@pytest.fixture(scope="module", autouse=True)
def trainers():
    import_trainers()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("rows"))
