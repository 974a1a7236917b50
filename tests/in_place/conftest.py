import pytest

import demoreel


@pytest.fixture
def update():
    return lambda dataset, **options: demoreel.update(dataset, workers=1, quiet=True, **options)


@pytest.fixture
def append():
    return lambda *given, **options: demoreel.append(*given, workers=1, quiet=True, **options)


@pytest.fixture
def stamps():
    """Each file's inode and time, by its name in the folder."""

    def stamps(root, pattern="*"):
        files = filter(lambda path: path.is_file(), root.rglob(pattern))
        return {str(p.relative_to(root)): (p.stat().st_ino, p.stat().st_mtime_ns) for p in files}

    return stamps
