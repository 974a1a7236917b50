"""Judge the lag of the action and of each camera, in each episode and over the whole dataset."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted, number_ranges
from demoreel.scoring.lags import SLOWEST_RESPONSE_SECONDS, peak
from demoreel.scoring.measuring import Measured, Measurer
from demoreel.scoring.peers import Peers
from demoreel.scoring.result import DatasetFinding, Flag

_FEWEST_STEPS = 24
_ACTION_CORRELATION, _ACTION_GAIN = 0.6, 0.05
_CAMERA_CORRELATION, _CAMERA_GAIN = 0.5, 0.15
_POOLED_CORRELATION = 0.4
_OF_USUAL_CORRELATION = 0.8


def judge_lags(
    measurer: Measurer, measured: Sequence[Measured], peers: Peers, judged: Array
) -> None:
    """Flag late or early actions and cameras among the rows whose motion was judged."""
    rows = [row for row in np.flatnonzero(judged).tolist() if measured[row].length >= _FEWEST_STEPS]
    judge = _LagJudge(measurer, measured, peers)
    judge.action({row: motion.lag_curve for row in rows if (motion := measured[row].motion)})
    for name in measurer.cameras:
        seen = {row: measured[row].cameras[name] for row in rows if name in measured[row].cameras}
        judge.camera(name, {row: s.lag_curve for row, s in seen.items() if s.lag_curve is not None})


class _LagJudge:
    def __init__(self, measurer: Measurer, measured: Sequence[Measured], peers: Peers) -> None:
        self._measured = measured
        self._peers = peers
        self._in_time: Counter[str] = Counter()
        self._rate = measurer.channels.rate
        self._least = measurer.least_lag
        self._slowest = max(2, SLOWEST_RESPONSE_SECONDS * measurer.channels.rate)

    def action(self, curves: Mapping[int, Array]) -> None:
        """Flag lags other than the usual one, since every robot takes a while to respond."""
        peaks = {row: peak(curve) for row, curve in curves.items()}
        least = max(_ACTION_CORRELATION, _OF_USUAL_CORRELATION * _usual_correlation(curves))
        found = {row: p.lag for row, p in peaks.items() if p.correlation > least}
        if not found:
            return
        likely = sorted(lag for lag in found.values() if 0 <= lag <= self._slowest)
        usual = likely[(len(likely) - 1) // 2] if len(likely) * 5 >= len(found) else 0
        for row, lag in found.items():
            self._peers.measures[row]["action_lag"] = lag
            is_off = abs(lag - usual) >= self._least
            self._in_time["action"] += not is_off
            if is_off and peak(curves[row], usual).gain > _ACTION_GAIN:
                reason = f"the state {_order(lag)} the action by {counted(abs(lag), 'step')}"
                reason += f", where it usually follows by {usual}"
                self._flag(row, "action", reason, lag, usual, usual - lag)
        typical = round(float(np.median(list(found.values()))))
        text = _usually("the state", "the action", typical)
        is_off = typical < 0 or typical > self._slowest
        if typical or self._is_flagged("action"):
            self._conclude("action", text, "--shift-actions ", usual - typical if is_off else 0)

    def camera(self, name: str, curves: Mapping[int, Array]) -> None:
        if not curves:
            return
        pooled = peak(np.mean(list(curves.values()), axis=0, dtype=float))
        is_known = pooled.correlation > _POOLED_CORRELATION
        usual = pooled.lag if is_known else 0
        least = max(_CAMERA_CORRELATION, _OF_USUAL_CORRELATION * _usual_correlation(curves))
        for row, curve in curves.items():
            lag, correlation, gain = peak(curve)
            frames = self._measured[row].cameras[name].lag_frames
            # Few frames, or a few seconds of motion, correlate by chance.
            seconds = self._measured[row].length / self._rate
            if correlation < max(least, 3.5 / frames**0.5, min(0.7, 1.3 / seconds**0.5)):
                continue
            measures = self._peers.measures[row]
            measures["camera_lag"] = max(measures.get("camera_lag", 0), lag, key=abs)
            self._in_time[name] += abs(lag) < self._least
            # The further a peak is from zero, the less of it should be left there.
            enough = max(_CAMERA_GAIN, correlation * min(1, abs(lag) / self._rate) / 2)
            if abs(lag) >= self._least and gain > enough:
                reason = f"{name} {_order(lag)} the state by {counted(abs(lag), 'step')}"
                self._flag(row, name, reason, lag, usual, lag)
        text = _usually(name, "the state", usual)
        if usual or self._is_flagged(name):
            self._conclude(
                name,
                text if is_known else f"the lag of {name} shows in only some episodes",
                f"--shift-cameras {shlex.quote(name)}=",
                usual if abs(usual) >= self._least and pooled.gain > _CAMERA_GAIN else 0,
            )

    def _is_flagged(self, name: str) -> bool:
        return any(name in lags for lags in self._peers.lags)

    def _flag(self, row: int, name: str, reason: str, lag: int, usual: int, late: int) -> None:
        code = "action-lag" if name == "action" else "camera-lag"
        steps = (0, self._measured[row].length)
        self._peers.flags[row].append(Flag(code, reason, lag, usual, steps, name, drop=False))
        self._peers.lags[row][name] = late

    def _conclude(self, name: str, text: str, option: str, overall: int) -> None:
        """Report the usual lag, with the edit that corrects all episodes or the flagged ones."""
        peers = self._peers
        late = {
            peers.numbers[row]: lags[name] for row, lags in enumerate(peers.lags) if name in lags
        }
        remedy = f"{option}{overall}" if overall else None
        if late and max(late.values()) - min(late.values()) > self._least:
            remedy = "--marks FILE, where FILE is from score --save-marks"
        elif late and (not overall or self._in_time[name] * 10 > len(late)):
            remedy = f"{option}{round(np.median([*late.values()]))} --only {number_ranges(late)}"
        if not (late or remedy):
            text += ", which is normal"
        if late:
            text += f"; it is off in {counted(len(late), 'episode')}: {number_ranges(late, 8)}"
        peers.findings.append(DatasetFinding("lag", text, tuple(late), name, remedy))


def _usual_correlation(curves: Mapping[int, Array]) -> float:
    return float(np.median([curve.max() for curve in curves.values()] or [0]))


def _usually(effect: str, cause: str, lag: int) -> str:
    if not lag:
        return f"{effect} is usually in time with {cause}"
    return f"{effect} usually {_order(lag)} {cause} by {counted(abs(lag), 'step')}"


def _order(lag: int) -> str:
    return "follows" if lag >= 0 else "comes before"
