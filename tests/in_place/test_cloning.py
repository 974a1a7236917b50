import errno
import sys

import pytest

from demoreel.storage import cloning


def test_a_copy_changes_on_its_own_where_cloning_is_refused(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(cloning.fcntl, "ioctl", refuse)
    (tmp_path / "a").write_bytes(b"first")
    cloning.copy_file(tmp_path / "a", tmp_path / "deep/b")
    (tmp_path / "a").write_bytes(b"second")
    assert (tmp_path / "deep/b").read_bytes() == b"first"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to clone")
def test_no_bytes_are_copied_once_the_file_system_has_cloned_them(tmp_path, monkeypatch):
    monkeypatch.setattr(cloning.fcntl, "ioctl", lambda copy, *_: copy.write(b"cloned"))
    (tmp_path / "a").write_bytes(b"first")
    cloning.copy_file(tmp_path / "a", tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == b"cloned"
