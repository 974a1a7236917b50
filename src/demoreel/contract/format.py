"""Define all that code outside `formats` may know of a format.

Each format's package has a `format` module with one `Format`. That module gets its reader, its
writers and its checks from `import_on_use`, so that recognising a folder loads no heavy library.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from demoreel.contract.checks import FormatChecks, Salvage
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import Change, Updater
from demoreel.contract.writer import Writer
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field

MakeWriter = Callable[[Dataset, WriteOptions], Writer]


@dataclass(frozen=True)
class Target:
    """A target is a layout that can be written, under the name that `--to` takes."""

    name: str
    load_writer: Callable[[], MakeWriter]
    """This imports the writer, which a recording does before its first frame."""
    native: tuple[str, ...]
    """Datasets with these values of `Dataset.format` keep their names, attributes and layout."""
    default_for: tuple[str, ...] = ()
    """Edited copies of these formats are written so by default. If empty, `native` applies."""
    takes: tuple[str, ...] = ()
    """These output options have an effect. Any other is reported as ignored."""
    file_suffixes: tuple[str, ...] = ()
    """A destination with one of these is a single file rather than a folder."""
    folder_suffixes: tuple[str, ...] = ()
    """A destination with one of these is a folder that only this target may write."""
    episode_order: Callable[[Dataset], Sequence[int]] = lambda dataset: range(len(dataset))
    """This returns positions in the order that the target's reader gives them, as RLDS does by
    split.
    """
    public: bool = True
    make_updater: Callable[[Change, WriteOptions], Updater | None] = lambda change, options: None
    """This returns what lets a change in place keep some files. Without one, all are rewritten."""
    keeps_numbers: bool = False
    """If this is set, its episodes' numbers may have gaps, which a change in place keeps."""
    needs_fps: bool = False
    bgr_jpeg: bool = False
    """If this is set, its JPEG files hold BGR, as OpenCV writes them from RGB arrays."""
    has_own_names: Callable[[Sequence[Field]], bool] = lambda fields: False
    """This says whether recorded fields are named in its style already, and must not be renamed."""


@dataclass(frozen=True, eq=False)
class Format:
    """A format is a family of layouts that one reader opens."""

    title: str
    names: tuple[str, ...]
    """Its reader gives these values of `Dataset.format`."""
    holds_dataset: Callable[[Path], bool]
    """This says whether the reader should try this path, even if only to name the corruption."""
    open_dataset: Callable[[Path, ReadOptions], Dataset]
    is_dataset_root: Callable[[Path], bool] = lambda path: False
    """This says whether the path is itself one dataset, which `--overwrite` may replace.

    A raw recording cannot be made again, so it never is.
    """
    list_files: Callable[[Path], Iterable[Path]] = lambda path: ()
    """This lists the format's own files in the dataset at this path, even if it is corrupt.

    Only these and the sidecar's are ever replaced, deleted or pushed. Some may be absent.
    """
    markers: Callable[[Path], Sequence[Path]] = lambda path: ()
    """This lists the few files without which the format's own readers load nothing.

    A transaction replaces them first and last, and an open dataset watches them.
    """
    episode_suffixes: tuple[str, ...] = ()
    """Readers take any file in the folder with one of these for episodes."""
    open_files: Callable[[Sequence[Path], ReadOptions], Dataset | None] | None = None
    """This makes one dataset of the episode files that a glob or a list names."""
    targets: tuple[Target, ...] = ()
    checks: Callable[[], type[FormatChecks]] = lambda: FormatChecks
    salvage: Callable[[Path, ReadOptions, Path], Salvage | None] | None = None
    """This rebuilds lost metadata from the data, using a scratch folder."""
    hub_tags: Mapping[str, str] = field(default_factory=dict)
    """This maps a `Dataset.format` to the git tag that its own reader asks the Hub for."""
    card_metadata: str = ""
    """These lines of YAML go at the top of a dataset card."""
    usual_robots: Mapping[str, str] = field(default_factory=dict)
    """This maps a `Dataset.format` to the robot whose own software records in that layout."""
    has_modality_file: bool = False
    """If this is set, GR00T's `meta/modality.json` goes by the names that its reader gives."""
    is_log: bool = False
    """In a log, signals have their own clocks, so a topic map and `--resample` align them."""
