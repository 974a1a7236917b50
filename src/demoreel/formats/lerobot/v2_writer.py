"""The LeRobot v2.1 writer."""

from __future__ import annotations

from demoreel.contract.options import WriteOptions
from demoreel.contract.writer import Writer
from demoreel.formats.lerobot.writer import LeRobotWriter
from demoreel.model.dataset import Dataset


def make_writer(dataset: Dataset, options: WriteOptions) -> Writer:
    return LeRobotWriter(dataset, options, is_v3=False)
