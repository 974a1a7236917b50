"""LeRobotDataset with uint8 frames, over its usual files or its Lance tables."""

from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from load_work import offsets_by_field, serve, stock_loader


def lerobot(workload, folder):
    meta = LeRobotDatasetMetadata("bench/load", root=folder)
    offsets = offsets_by_field(workload, meta.camera_keys)
    deltas = {key: [step / meta.fps for step in steps] for key, steps in offsets.items()}
    dataset = LeRobotDataset("bench/load", root=folder, delta_timestamps=deltas, return_uint8=True)
    # Lance's runtime does not survive a fork.
    context = "forkserver" if meta.storage_format == "lance" else None
    return stock_loader(dataset, multiprocessing_context=context)


def convert_to_lance(source, folder):
    from lerobot_lancedb.convert import convert

    convert(Path(folder), root=Path(source))


if __name__ == "__main__":
    serve(lerobot, convert_to_lance)
