"""Define what a check can find. The codes are stable, and docs/checking.md lists them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from demoreel.model.errors import Place

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Kind(NamedTuple):
    severity: Severity
    repair: Literal["fixes", "drops", "keeps"]
    """A repair fixes the fault, leaves its episode out, or has to keep it as it is."""
    effect: str
    remedy: str


_FIX = "`demoreel repair` writes a copy without this fault."
_DROP = "Restore the file from a good copy. `demoreel repair` leaves out what is corrupt."
_LOOK = "Look at it with `demoreel view --check`, and leave it out with --delete if it is bad."
_STOPS = "Training stops when it reaches this."
_WRONG_FRAMES = "Actions are paired with the wrong frames, with no error."
_WRONG_ROWS = "Loaders go by position, so they give other rows, frames or prompts, with no error."


def _fixed(severity: Severity, effect: str) -> Kind:
    return Kind(severity, "fixes", effect, _FIX)


def _lost(effect: str = _STOPS) -> Kind:
    return Kind("error", "drops", effect, _DROP)


def _doubt(effect: str, remedy: str = _LOOK) -> Kind:
    return Kind("warning", "keeps", effect, remedy)


KINDS: dict[str, Kind] = {
    "unreadable-dataset": Kind(
        "error", "fixes", "demoreel cannot read it, so nothing was checked.", "See the message."
    ),
    "unfinished-recording": Kind(
        "error",
        "fixes",
        "lerobot cannot open it, and would write over it on resuming.",
        "`demoreel repair` saves the complete episodes.",
    ),
    "missing-file": _lost(),
    "truncated-file": _lost(),
    "bad-checksum": _lost("Training stops, or learns from changed values."),
    "missing-chunk": _lost("zarr-python reads zeros or black frames there, with no error."),
    "unreadable-episode": _lost(),
    "unreadable-field": _lost(),
    "empty-episode": _lost("Samplers and statistics fail on it."),
    "short-field": _lost("The fields are out of step, or training stops."),
    "missing-frames": _lost(),
    "undecodable-frame": _lost("Training stops, or sees a made-up image."),
    "overlapping-video": _lost(_WRONG_FRAMES),
    "repeated-step": _lost(_WRONG_ROWS),
    "unknown-task": _lost(),
    "not-finite": _lost("The statistics and the loss become NaN."),
    "stray-file": _fixed("warning", "Tools that list the folder take it for data."),
    "stray-rows": _fixed("error", _WRONG_ROWS),
    "wrong-count": _fixed("error", "Loaders miss episodes or steps, or look for absent ones."),
    "length-mismatch": _fixed("error", "Windows run past the episode's end, or stop short of it."),
    "feature-mismatch": _fixed("error", "Loading fails, or the policy is built for other data."),
    "nonstandard-layout": _fixed("error", "lerobot cannot load it, or leaves part of it out."),
    "video-mismatch": _fixed("warning", "Tools that trust the description pick wrong frames."),
    "episode-gap": _fixed("error", "Loaders that count from 0 fail, or give another episode."),
    "row-order": _fixed("error", _WRONG_ROWS),
    "wrong-index": _fixed("error", _WRONG_ROWS),
    "task-table": _fixed("error", "Prompts become row numbers or other tasks, with no error."),
    "shifted-video": _fixed("error", _WRONG_FRAMES),
    "surplus-frames": _fixed("warning", "Unless they follow the last step, frames are shifted."),
    "irregular-timestamps": _fixed("error", "lerobot finds no frame for the row, and stops."),
    "wrong-statistics": _fixed("error", "Values are normalised wrongly, with no error."),
    "missing-statistics": _fixed("warning", "Training fails, or leaves values unnormalised."),
    "absent-split-member": _fixed("warning", "Training on that split fails, or has less data."),
    "spare-rows": _fixed("warning", "Diffusion Policy refuses the buffer."),
    "stale-sidecar": _fixed("warning", "None, but what only the sidecar keeps is not read."),
    "changed-file": Kind(
        "error",
        "keeps",
        "Training may learn from changed values.",
        "Restore the file from a good copy, unless it was changed on purpose.",
    ),
    "filled-chunk": _doubt("Those rows read as the fill value.", "Compare with the original."),
    "step-gap": _doubt("The robot seems to leap there."),
    "time-order": _doubt("Steps may be repeated or out of order."),
    "wrong-rate": _doubt("The policy runs at another speed.", "Declare the true fps with --fps."),
    "no-action": _doubt("There is nothing to imitate.", "Name one with `convert --action`."),
    "empty-instruction": _doubt("A language policy gets no prompt.", "Use --tasks-from FILE."),
    "duplicate-episode": _doubt("It weighs double.", "Leave one out with --delete."),
    "split-leak": _doubt("Validation looks better than it is.", "Use --delete or --make-split."),
    "constant-dimension": _doubt("Normalising may divide by zero.", "Drop it, or clamp its scale."),
    "idle-episode": _doubt("The policy learns to stand still."),
    "outlying-episode": _doubt("It skews the statistics, and may be a failed take."),
    "sudden-jump": _doubt("It skews the statistics, and the policy may learn to jerk."),
    "angle-wrap": _doubt(
        "It stretches the statistics, and the policy learns a leap.",
        "Convert it with --rotation 6d_rows, or make deltas anew with --embodiment and --to-delta.",
    ),
    "bad-quaternion": _doubt("It is no rotation.", "Check the embodiment's dims and rotation."),
    "quaternion-flip": _doubt("One pose gets two targets.", "Correct the signs with --rotation."),
    "joint-limit": _doubt("The robot cannot reach it.", "Check the unit, the names and the URDF."),
    "unit-change": _doubt("Those episodes teach other motions.", "Convert them with --units."),
    "wrong-mode": _doubt("Edits and windows compute wrong actions.", "Correct the embodiment."),
    "black-frames": _doubt("The policy learns to act blind."),
    "frozen-camera": _doubt("The policy learns to ignore the camera."),
    "video-lag": _doubt(_WRONG_FRAMES, "Compare frames and curves in `demoreel view`."),
    "action-lag": _doubt("The policy acts late or early.", "Correct it with --shift-actions."),
    "reader-warning": _doubt("It depends on the message.", "See the message."),
    "trainer-refuses": Kind("error", "keeps", "That trainer cannot use it.", "See the message."),
    "trainer-caveat": _doubt("That trainer may need a change.", "See the message."),
    "note": Kind("info", "keeps", "", ""),
}


@dataclass(frozen=True)
class Finding:
    """A finding says what is wrong or odd, and where.

    Attributes:
        code: The stable name of its kind, such as `"missing-file"`.
        severity: `"error"`, `"warning"` or `"info"`.
        text: What was found.
        file: The file, relative to the dataset's folder, or None.
        episode: The episode's source number, or None.
        field: The field's name, or None.
        step: The first step that is affected, or None.
    """

    code: str
    severity: Severity
    text: str
    file: str | None = None
    episode: int | None = None
    field: str | None = None
    step: int | None = None

    @property
    def effect(self) -> str:
        """Return what the fault would do to training."""
        return KINDS[self.code].effect

    @property
    def remedy(self) -> str:
        """Return what to do about the fault."""
        return KINDS[self.code].remedy

    def to_json(self) -> dict[str, Any]:
        """Return the attributes, the effect and the remedy as JSON values."""
        return {**vars(self), "effect": self.effect, "remedy": self.remedy}


def found(code: str, text: str, at: Place | None = None, as_: Severity | None = None) -> Finding:
    """Return a finding with the code's usual severity, unless `as_` gives another."""
    at = at or Place()
    file = None if at.file is None else str(at.file)
    return Finding(code, as_ or KINDS[code].severity, text, file, at.episode, at.field, at.step)
