"""demoreel's loader over local folders or a bucket. Several sources are mixed."""

from load_work import BATCH, OFFSETS, WORKERS, offsets_by_field, serve

import demoreel


def loader(workload, *sources, shuffle=True):
    windows = [_windows(workload, demoreel.open(source)) for source in sources]
    samples = demoreel.Mixture(windows) if windows[1:] else windows[0]
    return demoreel.Loader(samples, BATCH, shuffle=shuffle, drop_last=True, workers=WORKERS)


def pool(workload, *sources):
    pooled = loader(workload, *sources, shuffle="pool")
    # The first batches fill the pool.
    pooled.warm_up_batches = 12
    return pooled


def _windows(workload, dataset):
    cameras = [name for name, field in dataset.schema.items() if field.role == "camera"]
    if dataset.format != "rlds":
        return demoreel.Windows(dataset, offsets_by_field(workload, cameras))
    seen, acted = OFFSETS[workload]
    return demoreel.Windows(dataset, {**dict.fromkeys([*cameras, "state"], seen), "action": acted})


if __name__ == "__main__":
    serve(loader, pool)
