"""Files of the user's own, in and around a dataset."""

NAMES = (
    *(".git/HEAD", "notes.txt", "checkpoints/last.pt", "videos/demo.mp4", "data/labels.csv"),
    *("meta/calibration.bin", "sidecar/mine.txt", "steps/mine.txt", "nested/meta/info.json"),
)


def _home(dataset):
    return dataset if dataset.is_dir() else dataset.with_name(f"{dataset.name}.demoreel")


def add(dataset):
    """Put the files there, make the folder private, and return their state."""
    home = _home(dataset)
    for name in NAMES:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"my {name}")
    (home / "notes.txt").chmod(0o600)
    (home / "videos").chmod(0o750)
    home.chmod(0o700)
    return state(dataset, [*NAMES, ".", "videos"])


def state(dataset, names):
    paths = {name: _home(dataset) / name for name in names}
    return {n: (p.stat().st_mode, p.is_file() and p.read_text()) for n, p in paths.items()}
