import itertools

import pytest

import demoreel
from support.ros_logs import teleoperation, write_log


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("recording") / "run", teleoperation())


@pytest.fixture
def topic_map(tmp_path):
    def topic_map(text):
        path = tmp_path / "topics.toml"
        path.write_text(f"version = 1\n{text}")
        return path

    return topic_map


@pytest.fixture
def opened(tmp_path, topic_map):
    """A dataset of one log of these messages, read through a map if one is given."""
    numbers = itertools.count()

    def opened(messages, text=None, container="mcap-zstd", **options):
        log = write_log(tmp_path / f"log{next(numbers)}", messages, container)
        return demoreel.open(log, topics=text and topic_map(text), **options)

    return opened
