import pytest

import demoreel


@pytest.fixture
def write(tmp_path):
    """Write a dataset, or what a path holds, in this process. Returns the report."""

    def write(source, format, out="out", **options):
        dataset = source if isinstance(source, demoreel.Dataset) else demoreel.open(source)
        options = {"workers": 1, "quiet": True} | options
        return demoreel.write(dataset, tmp_path / out, format, **options)

    return write
