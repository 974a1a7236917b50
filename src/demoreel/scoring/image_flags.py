"""Flag the cameras whose images are unlike those of their peers."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Callable, Sequence

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted, number_ranges
from demoreel.scoring.detectors import FROZEN_SHARE
from demoreel.scoring.images import VIEW_SIDE, CameraMeasures
from demoreel.scoring.measuring import Measured
from demoreel.scoring.peers import COMMON, FEWEST_PEERS, Peers, median
from demoreel.scoring.result import DatasetFinding, Flag, Range

_BLANK_CONTRAST = 1
_COVERED_CONTRAST, _COVERED_SHARE = 0.2, 0.15
_LEAST_SHIFT = 2
_FIXED_VIEW = 0.6


class ImageJudge:
    """This class judges the cameras. One with a gross fault is left out of later comparisons."""

    def __init__(self, cameras: Sequence[str], measured: Sequence[Measured], peers: Peers) -> None:
        self._measured = measured
        self._peers = peers
        self.seen = {
            name: {row: m.cameras[name] for row, m in enumerate(measured) if name in m.cameras}
            for name in cameras
        }

    def run(self, moves: Array) -> None:
        """Judge every camera. `moves` says in which rows the robot is known not to be idle."""
        for camera in self.seen:
            self._blank(camera)
        for name in ("sharpness", "brightness") if self.seen else ():
            self._peers.record(name, np.fmin.reduce([self._medians(c, name) for c in self.seen]))
        for first, second in itertools.combinations(self.seen, 2):
            self._swapped(first, second)
        for camera in self.seen:
            self._covered(camera)
            self._frozen(camera, moves)
            self._exposure(camera)
            self._blur(camera)
            self._moved(camera)

    def _values(self, camera: str, value: Callable[[CameraMeasures], Array | float]) -> Array:
        found = {row: value(seen) for row, seen in self.seen[camera].items()}
        shape = np.shape(next(iter(found.values()), 0))
        values = np.full((len(self._measured), *shape), np.nan, np.float32)
        for row, each in found.items():
            values[row] = each
        return values

    def _medians(self, camera: str, name: str) -> Array:
        return self._values(camera, lambda seen: np.median(getattr(seen, name)))

    def _span(self, row: int, camera: str, chosen: Array | None = None) -> Range:
        """Return the steps that these samples stand for, or else the whole episode."""
        length, steps = self._measured[row].length, self._measured[row].cameras[camera].steps
        if chosen is None or not chosen.any():
            return 0, length
        first, last = np.flatnonzero(chosen)[[0, -1]]
        stop = int(steps[last]) + 1 if last + 1 < len(steps) else length
        return int(steps[first]) if first else 0, stop

    def _flag(
        self,
        row: int,
        camera: str,
        code: str,
        reason: str,
        values: tuple[float, float],
        chosen: Array | None = None,
    ) -> None:
        steps = self._span(row, camera, chosen)
        drop = code not in ("cameras-swapped", "camera-moved")
        value, usual = map(float, values)
        self._peers.flags[row].append(Flag(code, reason, value, usual, steps, camera, drop=drop))
        self.seen[camera].pop(row, None)

    def _finding(
        self, code: str, text: str, rows: Sequence[int], camera: str, fix: str = ""
    ) -> None:
        numbers = tuple(self._peers.numbers[row] for row in rows)
        text += f" in {counted(len(numbers), 'episode')}: {number_ranges(numbers, 8)}"
        remedy = f"{fix} --only {number_ranges(numbers)}" if fix else None
        self._peers.findings.append(DatasetFinding(code, text, numbers, camera, remedy))

    def _blank(self, camera: str) -> None:
        """Report a camera that many episodes fill with one colour, as datasets do where it is
        absent.
        """
        seen = self.seen[camera]
        rows = [row for row in seen if seen[row].contrast.max() < _BLANK_CONTRAST]
        if len(rows) > max(2, COMMON * len(seen)) or (rows and len(rows) == len(seen)):
            self._finding("blank-camera", f"{camera} shows one flat colour", rows, camera)
            self.seen[camera] = {row: seen[row] for row in sorted(seen.keys() - set(rows))}

    def _swapped(self, first: str, second: str) -> None:
        """Flag cameras that changed places, which reverses the sign of their difference."""
        rows = np.array(sorted(self.seen[first].keys() & self.seen[second].keys()))
        if len(rows) < FEWEST_PEERS:
            return
        differences = (self._values(first, _character) - self._values(second, _character))[rows]
        sizes = np.linalg.norm(differences, axis=1)
        directions = differences / sizes.clip(1e-6)[:, np.newaxis]
        agreement = directions @ np.linalg.svd(directions, full_matrices=False)[2][0]
        agreement *= np.sign(np.sign(agreement).sum()) or np.sign(agreement[0])
        if np.median(np.abs(agreement)) < 0.7:
            return
        swapped = (agreement < -0.6) & (sizes > np.median(sizes) / 2)
        usual = float(np.median(np.abs(agreement)))
        for row, value in zip(rows[swapped].tolist(), agreement[swapped], strict=True):
            reason = f"{first} and {second} show each other's usual view"
            self._flag(row, first, "cameras-swapped", reason, (value, usual))
            del self.seen[second][row]
        if swapped.any():
            fix = f"--rename {shlex.quote(f'{first}={second},{second}={first}')}"
            text = f"{first} and {second} changed places"
            self._finding("cameras-swapped", text, rows[swapped].tolist(), first, fix)

    def _covered(self, camera: str) -> None:
        usual = self._peers.quantile(self._medians(camera, "contrast"))
        limits = np.fmax(_COVERED_CONTRAST * usual, _BLANK_CONTRAST)
        shares = np.full(len(usual), np.nan)
        for row, seen in self.seen[camera].items():
            shares[row] = np.mean(seen.contrast < limits[row])
        # A wrist camera may face a bare surface for a while in every episode.
        limit = _COVERED_SHARE + 3 * np.nan_to_num(self._peers.quantile(shares, 0.7))
        for row in self._peers.exceeding(shares / limit.clip(max=0.9)):
            contrast = self.seen[camera][row].contrast
            reason = f"{camera} shows next to nothing in {shares[row]:.0%} of the sampled frames"
            values = (contrast.min(), np.nan_to_num(usual[row]))
            self._flag(row, camera, "camera-covered", reason, values, contrast < limits[row])

    def _frozen(self, camera: str, moves: Array) -> None:
        shares = np.where(moves, self._values(camera, lambda seen: seen.frozen), np.nan)
        usual = np.nan_to_num(self._peers.quantile(shares))
        upper = np.nan_to_num(self._peers.quantile(shares, 0.7))
        if median(shares) > 0.9:
            rows = np.flatnonzero(shares > 0.9).tolist()
            self._finding("camera-frozen", f"{camera} never changes", rows, camera)
            return
        for row in self._peers.exceeding(shares / (FROZEN_SHARE + 3 * upper).clip(max=0.95)):
            reason = (
                f"{camera} stays the same while the robot covers {shares[row]:.0%} of its range"
            )
            chosen = self.seen[camera][row].frozen_samples
            self._flag(row, camera, "camera-frozen", reason, (shares[row], usual[row]), chosen)

    def _exposure(self, camera: str) -> None:
        peers = self._peers
        levels, white = self._medians(camera, "brightness").clip(1), self._medians(camera, "white")
        usual, factor = peers.ratio_limit(levels, 1.7, 3)
        usual_white = peers.quantile(white)
        clipped = (white - usual_white) / (0.25 + 3 * (peers.quantile(white, 0.75) - usual_white))
        for row in peers.exceeding(
            np.fmax(np.abs(np.log(levels / usual)) / np.log(factor), clipped)
        ):
            how = "dark" if levels[row] < usual[row] else "bright"
            reason = (
                f"{camera} is too {how}: {levels[row]:.0f} of 255, where {usual[row]:.0f} is usual"
            )
            self._flag(row, camera, "exposure", reason, (levels[row], usual[row]))

    def _blur(self, camera: str) -> None:
        values = self._medians(camera, "sharpness").clip(1e-3)
        usual, factor = self._peers.ratio_limit(values, 1.6, 3)
        for row in self._peers.exceeding(np.log(usual / values) / np.log(factor)):
            reason = f"{camera} is blurred: {values[row] / usual[row]:.0%} of its usual sharpness"
            chosen = self.seen[camera][row].sharpness < usual[row] / factor[row]
            self._flag(row, camera, "blur", reason, (values[row], usual[row]), chosen)

    def _moved(self, camera: str) -> None:
        """Compare each view of a fixed camera with that of the episode most like the rest."""
        seen, known = self.seen[camera], self._values(camera, lambda seen: seen.change)
        common: list[int] = []
        for rows, others in self._peers.groups(known):
            sample = [_outline(seen[r].view) for r in others[:: len(others) // 64 + 1] if r in seen]
            if len(sample) < FEWEST_PEERS:
                continue
            flat = np.reshape(sample, (len(sample), -1))
            alike = flat @ flat.T
            closest = alike[alike.sum(axis=1).argmax()]
            reference = np.mean(np.array(sample)[closest >= 0.7 * closest.max()], axis=0)
            shifts, likeness, gains = (
                np.array([_shift(seen[r].view, reference) for r in rows]).reshape(-1, 3).T
            )
            if not len(rows) or np.median(likeness) < _FIXED_VIEW:
                continue
            usual = float(np.median(shifts))
            unshifted, typical = likeness - gains, float(np.quantile(likeness - gains, 0.75))
            slid = (shifts >= max(_LEAST_SHIFT, 4 * usual)) & (likeness > 0.6 * typical)
            slid &= gains > 0.4 * likeness
            # Where objects make up much of the view, it varies without the camera moving.
            spread = typical - np.quantile(unshifted, 0.55)
            moved = slid | (typical - unshifted > max(0.6 * typical, 6 * spread))
            if moved.sum() > max(2, COMMON * len(rows)):
                common += rows[moved].tolist()
                continue
            for at in np.flatnonzero(moved).tolist():
                reason = f"{camera} shows another view than usual"
                values = (unshifted[at], typical)
                if slid[at]:
                    values = (shifts[at] / VIEW_SIDE, usual / VIEW_SIDE)
                    reason = f"the view of {camera} is shifted by {values[0]:.0%} of its width"
                self._flag(int(rows[at]), camera, "camera-moved", reason, values)
        if common:
            self._finding("camera-moved", f"{camera} has another view", sorted(common), camera)


def _character(seen: CameraMeasures) -> Array:
    """Return what tells cameras apart: their coarse view, their colour, and how much changes."""
    coarse = seen.view.reshape(8, VIEW_SIDE // 8, 8, -1).mean(axis=(1, 3)).ravel()
    tint = (seen.colour - seen.colour.mean()) / 10
    return np.hstack(
        [(coarse - coarse.mean()) / 8 / max(coarse.std(), 4), tint, np.log1p(seen.change)]
    )


def _outline(view: Array) -> Array:
    """Return a view without its slow changes of light, at a length of 1."""
    padded = np.pad(view.astype(np.float32), 3, mode="edge")
    detail = view - np.lib.stride_tricks.sliding_window_view(padded, (7, 7)).mean(axis=(2, 3))
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1e-6))


def _shift(view: Array, reference: Array) -> tuple[float, float, float]:
    """Return by how many pixels a view is shifted, its correlation there, and the gain over 0."""
    size = (2 * VIEW_SIDE, 2 * VIEW_SIDE)
    spectra = np.fft.rfft2(_outline(view), size) * np.fft.rfft2(reference, size).conj()
    found = np.fft.irfft2(spectra, size) / max(float(np.linalg.norm(reference)), 1e-6)
    at = np.array(np.unravel_index(found.argmax(), size))
    distance = np.linalg.norm(np.minimum(at, size[0] - at))
    return float(distance), float(found.max()), float(found.max() - found[0, 0])
