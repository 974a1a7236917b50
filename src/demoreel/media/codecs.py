"""Choose encoder settings for each codec and quality. docs/benchmarks.md has the measurements."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

KEYFRAME_INTERVAL = 2
"""LeRobot uses this interval too. A trainer decodes at most one frame that it did not ask for."""

# Constant quantisers, because x264's and x265's CRF would depend on the frame rate.
_LEVELS = {
    "h264": {"low": 31, "normal": 26, "high": 19},
    "hevc": {"low": 31, "normal": 25, "high": 19},
    "av1": {"low": 47, "normal": 36, "high": 22},
}
CODECS = tuple(_LEVELS)

# Without CABAC, files are up to an eighth larger and read a third quicker. Bits that are spent on
# colour raise the PSNR in RGB more than the same bits spent on brightness.
_X264 = "scenecut=0:weightp=0:cabac=0:force-cfr=1:partitions=none:deblock=1,1:chroma-qp-offset=-3"
_LARGE_FRAME_PIXELS = 200_000


def exact_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(10_000)


@dataclass(frozen=True)
class VideoSettings:
    """These settings determine a video stream. Streams with equal settings can be joined."""

    codec: str
    quality: str
    height: int
    width: int
    fps: float

    @property
    def rate(self) -> Fraction:
        return exact_rate(self.fps)

    @property
    def keeps_rgb(self) -> bool:
        return self.quality == "lossless"

    @property
    def pixel_format(self) -> str:
        """Return that of the frames that the encoder takes."""
        if self.keeps_rgb:
            return "rgb24" if self.codec == "h264" else "gbrp"
        # H.264 and HEVC cannot express an odd size with subsampled colour.
        odd = self.height % 2 or self.width % 2
        return "yuv444p" if odd and self.codec != "av1" else "yuv420p"

    @property
    def stored_pixel_format(self) -> str:
        """Return that of the frames that a decoder gives."""
        return "gbrp" if self.keeps_rgb else self.pixel_format

    @property
    def encoder(self) -> str:
        if self.codec == "h264":
            return "libx264rgb" if self.keeps_rgb else "libx264"
        return {"hevc": "libx265", "av1": "libsvtav1"}[self.codec]

    @property
    def options(self) -> dict[str, str]:
        """Return options for one thread and no reordering, since one encoder runs on each core."""
        level = _LEVELS[self.codec].get(self.quality)
        if self.codec == "h264":
            parameters = _X264
            if level and self.height * self.width >= _LARGE_FRAME_PIXELS:
                # Large frames have less detail in each pixel, so they reach the same PSNR with a
                # coarser quantiser and whole-pixel motion.
                level, parameters = level + 1, f"{_X264}:subme=0"
            fixed = {"preset": "superfast", "tune": "psnr"}
            return fixed | {"qp": str(level or 0), "x264-params": parameters}
        if self.codec == "hevc":
            serial = "pools=none:frame-threads=1:open-gop=0:scenecut=0:rc-lookahead=0:bframes=0"
            control = f"qp={level}" if level else "lossless=1"
            return {
                "preset": "ultrafast",
                "tune": "psnr",
                "x265-params": f"{control}:{serial}:log-level=none:info=0",
            }
        # Two frames to a keyframe leave nothing to look ahead for, so real-time mode loses little.
        return {"preset": "11", "svtav1-params": f"crf={level}:pred-struct=1:rtc=1:lp=1"}
