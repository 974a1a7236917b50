"""demoreel's loader over local folders or a bucket. Several sources are mixed."""

from load_work import BATCH, OFFSETS, WORKERS, offsets_by_field, serve

import demoreel


def loader(workload, *sources):
    windows = [_windows(workload, demoreel.open(source)) for source in sources]
    samples = demoreel.Mixture(windows) if windows[1:] else windows[0]
    return demoreel.Loader(samples, BATCH, shuffle=True, drop_last=True, workers=WORKERS)


def _windows(workload, dataset):
    cameras = [name for name, field in dataset.schema.items() if field.role == "camera"]
    if dataset.format != "rlds":
        return demoreel.Windows(dataset, offsets_by_field(workload, cameras))
    seen, acted = OFFSETS[workload]
    return demoreel.Windows(dataset, {**dict.fromkeys([*cameras, "state"], seen), "action": acted})


if __name__ == "__main__":
    serve(loader)
