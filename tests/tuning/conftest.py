import pytest

from tests.tuning import helpers


@pytest.fixture
def root(tmp_path, empty_store):
    return helpers.make_project(tmp_path / "shop", empty_store)


@pytest.fixture(scope="session")
def untouched(tmp_path_factory):
    """A project in which nothing is trained. Tests may add sweep files to it."""
    return helpers.make_project(tmp_path_factory.mktemp("untouched") / "shop")
