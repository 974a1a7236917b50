import pytest

from support.damage import write_sound


@pytest.fixture(scope="session")
def sound(tmp_path_factory):
    return write_sound(tmp_path_factory.mktemp("sound"))
