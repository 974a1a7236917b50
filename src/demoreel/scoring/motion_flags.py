"""Flag the episodes whose motion is unlike that of their peers."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted
from demoreel.scoring.channels import Channels
from demoreel.scoring.detectors import is_idle, unit_factors, units_of, upper_median
from demoreel.scoring.measuring import Measured
from demoreel.scoring.motion import UNMEASURED, Measure
from demoreel.scoring.peers import FEWEST_OF_TASK, FEWEST_PEERS, Peers
from demoreel.scoring.result import Flag

_SHORTEST_PAUSE_SECONDS, _SHORTEST_IDLE_END_SECONDS = 2, 4
_LEAST_STUCK, _LEAST_SATURATED = 0.2, 0.2
_UNUSED, _USED = 0.05, 0.3
_GRASPS = re.compile(r"\b(pick|put|place|grab|grasp|lift|stack)\b", re.IGNORECASE)
_ENOUGH_PATHS = 2 * FEWEST_OF_TASK
"""A path has many values, and among few peers some of them agree closely by chance."""


class MotionJudge:
    """This class judges motion. An episode with a gross fault is left out of later comparisons."""

    def __init__(self, channels: Channels, measured: Sequence[Measured], peers: Peers) -> None:
        self._channels = channels
        self._measured = measured
        self._peers = peers
        self.judged = np.array([episode.motion is not None for episode in measured], bool)

    def run(self) -> None:
        self._lengths()
        if not self.judged.any():
            return
        for name in ("sparc", "ldlj", "idle_share", "tracking_error", "gripper_events"):
            self._peers.record(name, self._values(name))
        self._peers.record("path_length", self._values("path_length"))
        self._peers.record("longest_pause", self._values("longest_pause"))
        self._peers.record("jerk", np.fmax(*map(self._values, ("state_jerk", "action_jerk"))))
        self._peers.record("saturation", self.stacked("saturated").max(axis=1))
        self._units()
        self._idle()
        if self.judged.any():
            self._pauses()
            self._jerk()
            self._tracking()
            self._unused()
            self._saturation()
            self._paths()

    def stacked(self, name: str) -> Array:
        """Return one of each episode's arrays, flattened, or NaN where it is not judged."""
        rows = np.flatnonzero(self.judged).tolist()
        arrays = np.array([getattr(self._measured[row].motion, name).ravel() for row in rows])
        found = np.full((len(self.judged), arrays.shape[1]), np.nan, np.float32)
        found[rows] = arrays
        return found

    def _measure(self, row: int, name: str) -> Measure:
        motion = self._measured[row].motion
        return motion.measures.get(name, UNMEASURED) if motion and self.judged[row] else UNMEASURED

    def _values(self, name: str) -> Array:
        return np.array([self._measure(row, name).value for row in range(len(self.judged))], float)

    def _flag(
        self, row: int, code: str, reason: str, found: Measure, usual: float, drop: bool = True
    ) -> None:
        field = None if found.column is None else self._channels.all[found.column].field
        steps = found.steps if found.steps[1] else (0, self._measured[row].length)
        flag = Flag(code, reason, float(found.value), float(usual), steps, field, drop=drop)
        self._peers.flags[row].append(flag)

    def _name(self, found: Measure) -> str:
        return str(self._channels.all[found.column or 0])

    def _lengths(self) -> None:
        lengths = np.array(
            [np.nan if m.damage and not m.length else max(m.length, 0.5) for m in self._measured]
        )
        usual, factor = self._peers.ratio_limit(lengths, 3, 8)
        # Only the extremes count, so that the rank is no ranking by length.
        shares = np.abs(np.log(lengths / usual)) / np.log(factor)
        for row in self._peers.exceeding(shares * (shares > 1)):
            length = self._measured[row].length
            reason = f"it has {counted(length, 'step')}, where {usual[row]:,.0f} is usual"
            self._flag(row, "unusual-length", reason, Measure(length), usual[row])

    def _units(self) -> None:
        channels = self._channels
        if self.judged.sum() < FEWEST_PEERS:
            return
        levels, ranges = self.stacked("level"), self.stacked("high") - self.stacked("low")
        moves = channels.is_arm & (upper_median(ranges[self.judged]) > 0.1)
        keys = [(channel.is_action, channel.group) for channel in channels.all]
        for key in dict.fromkeys(keys):
            columns = np.flatnonzero(np.array([other == key for other in keys]) & moves)
            rows = np.flatnonzero(self.judged)
            if len(columns) < 2 or len(rows) < FEWEST_PEERS:
                continue
            own, column = levels[rows][:, columns], int(columns[0])
            jerk = self._values("action_jerk" if key[0] else "state_jerk")[rows]
            is_relative = bool(channels.is_relative[columns].any())
            factors = unit_factors(own, ranges[rows][:, columns], jerk, is_relative)
            for at in np.flatnonzero(np.isfinite(factors)).tolist():
                reason = f"{channels.all[column].field} is {factors[at]:.3g} times its usual size"
                reason += f", as with {units}" if (units := units_of(factors[at])) else ""
                found = Measure(own[at].max(), column=column)
                self._flag(rows[at], "wrong-unit", reason, found, upper_median(own).max())
                self.judged[rows[at]] = False

    def _idle(self) -> None:
        channels = self._channels
        if not self.judged.any():
            return
        columns = channels.is_arm & channels.is_watched
        ranges = self.stacked("high") - self.stacked("low")
        extent = ranges[:, columns if columns.any() else channels.is_watched].max(axis=1, initial=0)
        extent[~self.judged] = np.nan
        usual = np.nan_to_num(self._peers.quantile(extent, 0.75), nan=1)
        idle = is_idle(extent, usual) | (self._values("idle_share") == 1) & (extent < 0.2)
        for row in self._peers.exceeding(idle * 10.0):
            share = extent[row] / max(usual[row], 1e-9)
            reason = f"the robot hardly moves: {share:.1%} of the usual distance"
            self._flag(row, "idle", reason, Measure(extent[row]), usual[row])
            self.judged[row] = False

    def _pauses(self) -> None:
        peers, rate = self._peers, self._channels.rate
        for name, code, seconds, where in (
            ("longest_pause", "pause", _SHORTEST_PAUSE_SECONDS, "midway"),
            ("idle_end", "idle-end", _SHORTEST_IDLE_END_SECONDS, "at one end"),
        ):
            steps = self._values(name)
            usual = np.nan_to_num(peers.quantile(steps))
            upper = np.nan_to_num(np.fmin(peers.quantile(steps, 0.75), 2 * usual + rate))
            limit = np.maximum(seconds * rate, 2.5 * upper + rate)
            for row in peers.exceeding((steps - usual) / (limit - usual)):
                reason = f"the robot stands still for {peers.duration(steps[row])} {where}"
                reason += f", where {peers.duration(usual[row])} is usual"
                self._flag(row, code, reason, self._measure(row, name), usual[row], code == "pause")

    def _above(
        self, values: Array, least: float, most: float, floor: float, enough: int = FEWEST_OF_TASK
    ) -> dict[int, float]:
        """Return the usual value for each row that is an unusual factor above it."""
        usual, factor = self._peers.ratio_limit(values.clip(floor), least, most, enough)
        rows = self._peers.exceeding(np.log(values.clip(floor) / usual) / np.log(factor))
        return {row: usual[row] for row in rows}

    def _jerk(self) -> None:
        flagged = set()
        for name in ("action_jerk", "state_jerk"):
            floor = 1e-5 * self._channels.rate**3
            for row, usual in self._above(self._values(name), 3, 8, floor).items():
                found = self._measure(row, name)
                reason = f"its jerk is {found.value / usual:,.0f} times the usual"
                if row not in flagged:
                    self._flag(row, "jerky", f"{reason}, most in {self._name(found)}", found, usual)
                flagged.add(row)

    def _tracking(self) -> None:
        peers, shares = self._peers, self._values("stuck")
        usual = np.nan_to_num(peers.quantile(shares))
        limit = np.maximum(_LEAST_STUCK, np.minimum(5 * usual, (1 + usual) / 2))
        stuck = peers.exceeding((shares - usual) / np.maximum(limit - usual, 1e-9))
        for row in stuck:
            found = self._measure(row, "stuck")
            reason = f"{self._name(found)} stays still through {found.value:.0%} of its command"
            self._flag(row, "not-following", f"{reason}'s motion", found, usual[row])
        for row, typical in self._above(self._values("tracking_error"), 4, 10, 0.02).items():
            found = self._measure(row, "tracking_error")
            reason = f"{self._name(found)} is {found.value / typical:.1f} times further than usual"
            if row not in stuck:
                self._flag(row, "not-following", f"{reason} from its command", found, typical)

    def _unused(self) -> None:
        """Flag a gripper or a joint that rests here, and moves in nearly all of the peers."""
        channels, peers = self._channels, self._peers
        ranges = self.stacked("high") - self.stacked("low")
        # The joints of one hand count together.
        parts: dict[object, list[int]] = {}
        for column in np.flatnonzero(channels.is_gripper | channels.is_arm).tolist():
            *_, group, is_action = channels.all[column]
            is_hand = channels.is_gripper[column] and group.kind != "other"
            parts.setdefault((is_action, group if is_hand else column), []).append(column)
        if not parts:
            return
        first = [columns[0] for columns in parts.values()]
        used = np.column_stack([ranges[:, columns].max(axis=1) for columns in parts.values()])
        usual, is_gripper = peers.quantile(used), channels.is_gripper[first]
        rests = used < np.where(is_gripper, _UNUSED * usual, channels.band[first].clip(max=0.02))
        grasps = np.array([bool(_GRASPS.search(episode.task)) for episode in self._measured])
        for rows, others in peers.groups(used):
            rare = np.where(is_gripper & ~peers.mixed[rows].any(), 0.3, 0.05)
            expected = np.tile(_is_expected(used[others], rare, is_gripper), (len(rows), 1))
            # Among mixed tasks, the instruction says which episodes need a gripper.
            if len(alike := others[grasps[others]]) >= FEWEST_PEERS:
                expected[grasps[rows]] |= is_gripper & _is_expected(used[alike], rare, is_gripper)
            rests[rows] &= expected
        rests &= usual > _USED
        for row in np.flatnonzero(rests.any(axis=1)).tolist():
            if not any(flag.code == "not-following" for flag in peers.flags[row]):
                part = int(rests[row].argmax())
                reason = f"{channels.all[first[part]]} never moves, although it does in the others"
                code = "unused-gripper" if is_gripper[part] else "unused-joint"
                found = Measure(used[row, part], column=first[part])
                self._flag(row, code, reason, found, usual[row, part])

    def _saturation(self) -> None:
        shares = self.stacked("saturated")
        usual = self._peers.quantile(shares)
        limit = _LEAST_SATURATED + 3 * self._peers.quantile(shares, 0.75)
        excess = np.nan_to_num((shares - usual) / (limit - usual))
        for row in self._peers.exceeding(excess.max(axis=1)):
            column = int(excess[row].argmax())
            found = Measure(shares[row, column], column=column)
            reason = f"{self._name(found)} is held at a limit for {found.value:.0%} of the motion"
            self._flag(row, "saturated", reason, found, usual[row, column])

    def _paths(self) -> None:
        paths, size = self.stacked("path"), int(self._channels.is_pose.sum())
        if not size:
            return
        for name, code, points, what in (
            ("path_distance", "unusual-path", paths, "its path is"),
            ("end_distance", "unusual-end", paths[:, -size:], "it ends"),
        ):
            away = self._peers.nearest(points)
            self._peers.record(name, away)
            for row, usual in self._above(away, 3, 10, 0.6, _ENOUGH_PATHS).items():
                reason = f"{what} {away[row] / usual:.1f} times further from the others than usual"
                length = self._measured[row].length
                steps = (length - 1 if code == "unusual-end" else 0, length)
                self._flag(row, code, reason, Measure(away[row], steps), usual)


def _is_expected(used: Array, rare: Array, is_gripper: Array) -> Array:
    """Mark the parts that move in all but a `rare` share of the episodes, or all but a few."""
    usual = np.median(used, axis=0)
    few = np.maximum(np.maximum(rare * len(used), min(2, len(used) / 8)), is_gripper)
    return np.asarray((np.sum(used < _USED * usual, axis=0) <= few) & (usual > _USED))
