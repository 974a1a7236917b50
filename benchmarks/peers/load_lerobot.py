"""LeRobotDataset with uint8 frames, over its usual files or its Lance tables."""

from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from load_work import CROP, JITTER, SIZE, offsets_by_field, serve, stock_loader
from torchvision.transforms import v2


def lerobot(workload, folder, transforms=None):
    meta = LeRobotDatasetMetadata("bench/load", root=folder)
    offsets = offsets_by_field(workload, meta.camera_keys)
    deltas = {key: [step / meta.fps for step in steps] for key, steps in offsets.items()}
    dataset = LeRobotDataset(
        "bench/load",
        root=folder,
        delta_timestamps=deltas,
        return_uint8=True,
        image_transforms=transforms,
    )
    # Lance's runtime does not survive a fork.
    context = "forkserver" if meta.storage_format == "lance" else None
    return stock_loader(dataset, multiprocessing_context=context)


def lerobot_augmented(workload, folder):
    # As demoreel does it. On uint8, torchvision's resize takes its quick path.
    scaled = [2 * round(side / CROP / 2) for side in SIZE]
    steps = [v2.Resize(scaled), v2.RandomCrop(SIZE), v2.ColorJitter(**JITTER)]
    return lerobot(workload, folder, v2.Compose(steps))


def convert_to_lance(source, folder):
    from lerobot_lancedb.convert import convert

    convert(Path(folder), root=Path(source))


if __name__ == "__main__":
    serve(lerobot, lerobot_augmented, convert_to_lance)
