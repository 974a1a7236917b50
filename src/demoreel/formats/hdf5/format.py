"""Describe HDF5 to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format, Target
from demoreel.formats.hdf5 import detect
from demoreel.formats.lazy import import_on_use

if TYPE_CHECKING:
    from demoreel.formats.hdf5 import aloha_writer, checks, reader, robomimic_writer, updating
else:
    aloha_writer, checks, reader, robomimic_writer, updating = import_on_use(
        __package__, "aloha_writer", "checks", "reader", "robomimic_writer", "updating"
    )

_ALOHA = ("aloha", "agilex", "rdt")
_ROBOMIMIC = ("robomimic", "libero", "mimicgen", "robosuite", "isaac-lab")

FORMAT = Format(
    title="HDF5",
    names=(*_ALOHA, *_ROBOMIMIC, "robotwin", "maniskill", "hdf5"),
    holds_dataset=detect.holds_dataset,
    is_dataset_root=detect.is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=detect.list_files,
    markers=detect.markers,
    episode_suffixes=detect.SUFFIXES,
    open_files=lambda paths, options: reader.open_files(paths, options),
    targets=(
        Target(
            "aloha",
            lambda: aloha_writer.AlohaWriter,
            _ALOHA,
            takes=("--quality", "--jpeg-quality"),
            bgr_jpeg=True,
            keeps_numbers=True,
            make_updater=lambda change, options: updating.AlohaUpdater(change, options),
        ),
        Target(
            "robomimic",
            lambda: robomimic_writer.RobomimicWriter,
            _ROBOMIMIC,
            file_suffixes=(".hdf5", ".h5"),
            keeps_numbers=True,
        ),
    ),
    checks=lambda: checks.Checks,
    usual_robots={"aloha": "aloha"},
)
