"""lerobot's two ways to train from a bucket: its streaming dataset, and its Lance tables."""

import os

import fsspec
from fsspec.implementations.arrow import ArrowFSWrapper
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset
from load_work import BATCH, WORKERS, offsets_by_field, serve, stock_loader
from pyarrow.fs import S3FileSystem
from torch.utils.data import DataLoader


class ArrowS3(ArrowFSWrapper):
    """lerobot does not install s3fs. Arrow's client is in C++, and costs it less CPU."""

    root_marker = ""

    def __init__(self, **options):
        s3 = S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
        super().__init__(s3, **options)

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("s3://")


fsspec.register_implementation("s3", ArrowS3, clobber=True)


def _options(workload, folder):
    meta = LeRobotDatasetMetadata("bench/load", root=folder)
    offsets = offsets_by_field(workload, meta.camera_keys)
    deltas = {key: [step / meta.fps for step in steps] for key, steps in offsets.items()}
    return {"delta_timestamps": deltas, "return_uint8": True}


def streaming(workload, folder, url):
    """The metadata is local, and the tables and videos come from the bucket."""
    dataset = StreamingLeRobotDataset(
        "bench/load", root=folder, data_root=url, repeat=True, **_options(workload, folder)
    )
    return DataLoader(
        dataset, BATCH, num_workers=WORKERS, drop_last=True, multiprocessing_context="forkserver"
    )


def lance(workload, folder, url):
    service = {"allow_http": "true", "aws_endpoint": os.environ["AWS_ENDPOINT_URL"]}
    dataset = LeRobotDataset(
        "bench/load", root=url, storage_options=service, **_options(workload, folder)
    )
    return stock_loader(dataset, multiprocessing_context="forkserver")


if __name__ == "__main__":
    serve(streaming, lance)
