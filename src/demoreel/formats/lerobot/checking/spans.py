"""Check videos against their metadata, and against each episode's declared place in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from demoreel.contract.findings import Finding, found
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.features import feature_info
from demoreel.formats.lerobot.reading.videos import orientation_of
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import VideoIndex, index_video
from demoreel.model.column import Array
from demoreel.model.errors import Place

_RATE_TOLERANCE = 0.01
_OTHER_NAMES = {
    "h264": r"(lib)?(open)?[xh]\.?264.*|avc[13]?",
    "hevc": r"(lib)?[xh]\.?265.*|hevc.*|hvc1|hev1",
    "av1": r"(lib)?(svt-?|aom-?)?av0?1.*|libdav1d|librav1e",
    "mpeg4": r"mpeg-?4|mp4v|fmp4|(lib)?xvid|divx|dx50",
    "vp9": r"(libvpx-)?vp0?9",
    "mjpeg": r"mjpe?g",
}
"""Writers call each of FFmpeg's codecs by these names: its encoder's, or its four-character code.
"""


def by_file(catalog: Catalog, key: str) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for number in catalog.numbers:
        if span := catalog.video(number, key):
            members.setdefault(span.name, []).append(number)
    return members


def video_index(catalog: Catalog, name: str) -> VideoIndex | None:
    """Return None for a missing or unreadable file, which reading its episodes reports."""
    file = catalog.video_file(name)
    try:
        return index_video(file) if file else None
    except VideoError:
        return None


class Spans:
    """This class locates the episodes of one v3.0 file in frames, as the metadata declares them."""

    def __init__(self, catalog: Catalog, key: str, numbers: Sequence[int], frames: int) -> None:
        declared = filter(None, (catalog.video(number, key) for number in numbers))
        times = np.array([(span.start, span.stop) for span in declared], float)
        self.starts, stops = np.round(times * catalog.info.fps).T
        self.lengths = np.array(catalog.declared_lengths(numbers))
        self.ends = self.starts + self.lengths
        self.unclaimed = frames - int(np.maximum(stops, self.ends).max())
        order = np.argsort(self.starts, kind="stable")
        clashes = self.starts[order][1:] < np.maximum.accumulate(self.ends[order])[:-1]
        self.overlapping = np.union1d(order[1:][clashes], order[:-1][clashes])
        misfit = self.overlapping.size or self.ends.max() > frames or self.starts.min() < 0
        self.true_starts: Array | None = None
        """If the episodes do not fit and the file has no spare frame, they must start here instead.
        """
        if misfit and self.lengths.sum() == frames:
            self.true_starts = np.cumsum(self.lengths) - self.lengths


def of_file(catalog: Catalog, key: str, numbers: Sequence[int]) -> Iterator[Finding]:
    span = catalog.video(numbers[0], key)
    index = video_index(catalog, span.name) if span else None
    if span is None or index is None:
        return
    path, fps = catalog.path(span.name), catalog.info.fps
    place = Place(path, None if catalog.info.is_v3 else numbers[0], key)
    declared = feature_info(catalog.info.features[key]).get("video.codec")
    names = _OTHER_NAMES.get(index.stream.codec, re.escape(index.stream.codec))
    if declared and not re.fullmatch(names, str(declared), re.IGNORECASE):
        text = f"the video is {index.stream.codec}, and is declared as {declared}"
        yield found("video-mismatch", text, place)
    if (file := catalog.video_file(span.name)) and any(orientation_of(file)):
        text = (
            "the video has a rotation tag, which only lerobot's default video backend applies; a "
            "copy stores the frames as that backend shows them, with no tag"
        )
        yield found("video-mismatch", text, place, "error")
    duration = float(index.seconds[-1] - index.seconds[0]) if len(index) else 0
    if duration and abs((rate := (len(index) - 1) / duration) / fps - 1) > _RATE_TOLERANCE:
        text = f"the video has {rate:.4g} frames a second, and the dataset {fps:g}"
        yield found("video-mismatch", text, place, "error")
    elif catalog.info.is_v3 and key not in catalog.found.videos:
        spans = Spans(catalog, key, numbers, len(index) - index.first_shown)
        yield from _of_spans(spans, numbers, place)


def _of_spans(spans: Spans, numbers: Sequence[int], place: Place) -> Iterator[Finding]:
    if spans.true_starts is not None:
        for row in np.flatnonzero(spans.starts != spans.true_starts).tolist():
            text = (
                f"it is said to start at frame {spans.starts[row]:,.0f}, but the episodes before "
                f"it end at frame {spans.true_starts[row]:,}"
            )
            yield found("shifted-video", text, Place(place.file, numbers[row], place.field))
        return
    for row in spans.overlapping:
        text = f"its frames, from {spans.starts[row]:,.0f} on, are also given to another episode"
        yield found("overlapping-video", text, Place(place.file, numbers[row], place.field))
    if spans.unclaimed > 0:
        text = f"the video has {spans.unclaimed:,} more frames after its last episode"
        yield found("surplus-frames", text, place)
