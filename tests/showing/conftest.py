from contextlib import ExitStack

import pytest

import demoreel
from demoreel.api.reading import as_dataset
from demoreel.contract.findings import Finding
from demoreel.viewer.marking import MarkBook
from demoreel.viewer.server import Viewer


@pytest.fixture(autouse=True)
def _private_marks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


@pytest.fixture
def render(tmp_path):
    """Render in this process. Gives the folder."""

    def render(dataset, out="out", **options):
        demoreel.render(dataset, tmp_path / out, **({"workers": 1} | options))
        return tmp_path / out

    return render


@pytest.fixture
def view(tmp_path):
    """Start a viewer on a free port, and close it after the test."""
    with ExitStack() as running:

        def view(dataset, findings=None, **options):
            if findings is None:
                viewer = demoreel.view(dataset, **({"port": 0, "block": False} | options))
            else:
                dataset = as_dataset(dataset)
                marks = MarkBook(dataset, tmp_path / "marks.json")
                viewer = Viewer(dataset, marks, [Finding(**f) for f in findings], 0)
            return running.enter_context(viewer)

        yield view
