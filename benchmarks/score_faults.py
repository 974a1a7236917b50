"""Recall and false flags on faults planted at equal length in real episodes of three robots."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
from PIL import Image, ImageFilter

import demoreel
import harness
from demoreel.edit.selection import task_of
from demoreel.media.scaled_reading import read_scaled

STRENGTHS = ("mild", "clear", "gross")
PLANTED_SHARE = 0.1


def held(values, start, stop):
    """Return the values with one step repeated over a span, after which they go on as recorded."""
    values = values.copy()
    values[start:stop] = values[start]
    return values


def middle(length, share):
    return round(length * (1 - share) / 2), round(length * (1 + share) / 2)


class Planter:
    """Each fault takes an episode and a level from 0 to 2, and returns the fields that change."""

    def __init__(self, episodes, fps, arm, grippers):
        self.episodes, self.fps, self.arm, self.grippers = episodes, fps, arm, grippers
        self.random = np.random.default_rng(0)
        self.ranges = {
            name: np.median([np.ptp(e[name], axis=0) for e in episodes], axis=0)
            for name in ("state", "action")
        }

    def noisy(self, episode, name, share):
        return episode[name] + self.random.normal(0, share, episode[name].shape) * self.ranges[name]

    def jerk(self, episode, level):
        """Noise with 3, 10 or 45 times the episode's own jerk."""
        changed = {}
        for name in self.ranges:
            deviation = np.diff(episode[name], 3, axis=0).std(axis=0) / 20**0.5
            noise = self.random.normal(size=episode[name].shape) * deviation * (3, 10, 45)[level]
            changed[name] = episode[name] + noise * self.arm[name]
        return changed

    def idle(self, episode, level):
        """The motion is shrunk to 30%, 5% or nothing, under a little noise."""
        share = (0.3, 0.05, 0)[level]
        shrunk = {n: episode[n][0] + share * (episode[n] - episode[n][0]) for n in self.ranges}
        return {name: self.noisy(shrunk, name, 0.0005) for name in shrunk}

    def pause(self, episode, level):
        """A pause of 1.5, 3 or 6 s, with the rest played faster to keep the length."""
        length = len(episode["state"])
        pause = min(round((1.5, 3, 6)[level] * self.fps), length * 2 // 3)
        steps = np.linspace(0, length - 1, length - pause).round().astype(int)
        steps = np.insert(steps, len(steps) // 2, [steps[len(steps) // 2]] * pause)
        return {name: values[steps] for name, values in episode.items() if name != "task"}

    def stuck_follower(self, episode, level):
        """The state holds for 15%, 40% or all of the episode."""
        span = middle(len(episode["state"]), (0.15, 0.4, 1)[level])
        return {"state": held(episode["state"], *span)}

    def saturation(self, episode, level):
        """The action is clipped to the middle 80%, 60% or 30% of its values."""
        share = (0.1, 0.2, 0.35)[level]
        clipped = episode["action"].clip(
            *np.quantile(episode["action"], [share, 1 - share], axis=0)
        )
        return {"action": np.where(self.arm["action"], clipped, episode["action"])}

    def unused_gripper(self, episode, level):
        """The gripper moves 30%, 3% or none of the way."""
        share = {n: np.where(self.arm[n], 1, (0.3, 0.03, 0)[level]) for n in self.ranges}
        return {n: episode[n][0] + share[n] * (episode[n] - episode[n][0]) for n in self.ranges}

    def wrong_unit(self, episode, level):
        """The values are 3, 10 or 57.3 times as large."""
        factor = (3, 10, 57.3)[level]
        return {n: episode[n] * np.where(self.arm[n], factor, 1) for n in self.ranges}

    def wrong_end(self, episode, level):
        """The arm drifts off by 0.5, 1.5 or 5 usual ranges."""
        ramp = np.linspace(0, (0.5, 1.5, 5)[level], len(episode["state"]))[:, None]
        shift = ramp * self.ranges["state"] * self.arm["state"]
        action = episode["action"] + shift[:, : episode["action"].shape[1]]
        return {"state": episode["state"] + shift, "action": action}

    def action_lag(self, episode, level):
        """The action is 0.3, 0.8 or 1.5 s late."""
        steps = np.arange(len(episode["action"])) - round((0.3, 0.8, 1.5)[level] * self.fps)
        return {"action": episode["action"][steps.clip(0)]}

    def duplicate(self, episode, level):
        """A copy of the first episode, with noise of 3%, 1% or 0.1% of the usual range."""
        first, share = self.episodes[0], (0.03, 0.01, 0.001)[level]
        return first | {name: self.noisy(first, name, share) for name in self.ranges}

    def blur(self, episode, level):
        """A Gaussian blur of 0.5%, 1.5% or 4% of the width."""
        blur = ImageFilter.GaussianBlur((0.005, 0.015, 0.04)[level] * episode["a"].shape[2])
        return {"a": np.array([Image.fromarray(image).filter(blur) for image in episode["a"]])}

    def darkness(self, episode, level):
        """70%, 45% or 15% of the light."""
        return {"a": (episode["a"] * np.float32((0.7, 0.45, 0.15)[level])).astype(np.uint8)}

    def frozen_camera(self, episode, level):
        """The image holds for 15%, 40% or all of the episode."""
        return {"a": held(episode["a"], *middle(len(episode["a"]), (0.15, 0.4, 1)[level]))}

    def covered_camera(self, episode, level):
        """Dark noise for 15%, 40% or all of the episode."""
        images = episode["a"].copy()
        span = images[slice(*middle(len(images), (0.15, 0.4, 1)[level]))]
        span[:] = self.random.integers(8, 14, span.shape, np.uint8)
        return {"a": images}

    def moved_camera(self, episode, level):
        """A shift of 3%, 8% or 20% of the width."""
        width = episode["a"].shape[2]
        columns = np.arange(width) - round((0.03, 0.08, 0.2)[level] * width)
        return {"a": episode["a"][:, :, columns.clip(0)]}

    def camera_lag(self, episode, level):
        """The images are 0.3, 0.8 or 1.5 s late."""
        steps = np.arange(len(episode["a"])) - round((0.3, 0.8, 1.5)[level] * self.fps)
        return {"a": episode["a"][steps.clip(0)]}

    def swapped_cameras(self, episode, level):
        """It has one strength."""
        return {"a": episode["b"], "b": episode["a"]}


MOTION = (
    *("jerk", "idle", "pause", "stuck_follower", "saturation", "unused_gripper", "wrong_unit"),
    *("wrong_end", "action_lag", "duplicate"),
)
IMAGES = (
    *("blur", "darkness", "frozen_camera", "covered_camera", "moved_camera", "camera_lag"),
    "swapped_cameras",
)


def load(data, cameras, size):
    """Return episodes in memory, with the cameras `a` and `b` where they can be read."""
    episodes = []
    for episode in data:
        arrays = {
            role.value: np.hstack(
                [
                    np.reshape(episode[f.name][:], (episode.length, -1))
                    for f in data.schema.parts(role)
                ]
            ).astype(float)
            for role in (demoreel.Role.STATE, demoreel.Role.ACTION)
        }
        try:
            for name, camera in zip("ab", cameras, strict=False):
                steps = range(episode.length)
                arrays[name] = np.array(
                    [np.array(i) for i in read_scaled(episode[camera], steps, size)]
                )
        except demoreel.DamagedDataError:
            pass
        episodes.append(arrays | {"task": task_of(data.schema, episode) or "none"})
    return episodes


def scored(episodes, source):
    """Score episodes under the source's fps and embodiment."""
    data = demoreel.from_episodes(episodes, fps=source.fps)
    roles = (demoreel.Role.STATE, demoreel.Role.ACTION)
    fields = [data.schema[role.value].joining(source.schema.parts(role)) for role in roles]
    data = replace(data, schema=data.schema.with_fields(fields))
    return demoreel.score(data, workers=1, quiet=True).episodes


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def lacks_usual_view(episodes):
    """Return evidence that camera `a` stands somewhere else in every episode, or None.

    A view that is shifted for a whole episode is then one more placement, and no fault.
    """
    views = [np.median(episode["a"], axis=0) for episode in episodes]
    between = np.median([likeness(*pair) for pair in combinations(views, 2)])
    shifted = np.median([likeness(v, np.roll(v, round(0.2 * v.shape[1]), axis=1)) for v in views])
    if between > shifted:
        return None
    return (
        f"two untouched episodes' views correlate by {between:.2f}, which is no more than a view "
        f"does with itself after the gross shift ({shifted:.2f})"
    )


def trial(source, planter, episodes, fault, level, totals):
    count = max(1, round(PLANTED_SHARE * len(episodes)))
    planted = set((1 + planter.random.permutation(len(episodes) - 1)[:count]).tolist())
    planter.episodes = episodes
    plant = getattr(planter, fault)
    mixed = [e | plant(e, level) if n in planted else e for n, e in enumerate(episodes)]
    scores = scored(mixed, source)
    flagged = {score.episode for score in scores if score.flags}
    worst = {score.episode for score in scores if score.rank > len(scores) - count}
    lengths = np.array([score.length for score in scores])
    oddest = set(np.argsort(-np.abs(np.log(lengths / np.median(lengths))))[:count].tolist())
    totals[fault, level] += [count, *(len(planted & found) for found in (flagged, worst, oddest))]
    return len(flagged - planted), len(episodes) - count, len(planted - flagged)


def sources(arguments):
    samples, droid_map = arguments.samples, arguments.work / "droid-map.toml"
    droid_map.unlink(missing_ok=True)
    demoreel.draft_map(samples / "folders/droid_json_mp4", droid_map, fps=15)
    droid = demoreel.open(samples / "folders/droid_json_mp4", map=droid_map)
    g1, pusht = map(
        demoreel.open, (samples / "lerobot/g1_humanoid", samples / "zarr/pusht_cchi_v7")
    )
    yield "Franka (DROID)", droid, ["camera_0", "camera_2"], (48, 80), [7]
    if not arguments.quick:
        yield "Unitree G1", g1, ["observation.images.cam_high"], (60, 80), range(14, 26)
        yield "Push-T", pusht, ["img"], (48, 48), []


def main():
    arguments = harness.parse_arguments(__doc__)
    totals = defaultdict(lambda: np.zeros(4, int))
    no_faults = 0
    for robot, source, cameras, size, grippers in sources(arguments):
        episodes = load(source, cameras, size)
        numbers = [{name: e[name] for name in ("state", "action", "task")} for e in episodes]
        filmed = [episode for episode in episodes if "a" in episode][:20]
        arm = {
            n: ~np.isin(np.arange(v.shape[1]), grippers)
            for n, v in numbers[0].items()
            if n != "task"
        }
        planter = Planter(numbers, source.fps, arm, grippers)
        skipped = {"unused_gripper": not grippers, "swapped_cameras": len(cameras) < 2}
        false, missed = np.zeros(2, int), []
        for fault in (fault for fault in (*MOTION, *IMAGES) if not skipped.get(fault)):
            for level in (2,) if fault == "swapped_cameras" else range(3):
                chosen = numbers if fault in MOTION else filmed
                *counts, misses = trial(source, planter, chosen, fault, level, totals)
                false += counts
                missed += [f"{fault} {misses}"] if misses and level == 2 else []
                if (fault, level) == ("moved_camera", 2) and (why := lacks_usual_view(filmed)):
                    print(f"{robot}: a moved camera is no fault here, because {why}.")
                    no_faults += misses
        print(
            f"{robot}: {len(numbers)} episodes, {len(filmed)} with images. Gross misses: {missed}"
        )
        harness.verdict(
            f"{robot}: untouched episodes flagged, %", 100 * false[0] / false[1], most=5
        )
    print(
        f"\n{'flagged':18}{''.join(f'{name:>9}' for name in STRENGTHS)}   worst-ranked  by length"
    )
    for fault in (*MOTION, *IMAGES):
        rows = np.array([totals[fault, level] for level in range(3)])
        recall = "".join(f"{f'{found}/{count}' if count else '':>9}" for count, found, *_ in rows)
        count, _, by_rank, by_length = rows.sum(axis=0)
        print(f"{fault:18}{recall}{by_rank / count:15.0%}{by_length / count:11.0%}")
    count, found, *_ = sum(row for (_, level), row in totals.items() if level == 2)
    print(f"\n{found} of {count} gross changes are flagged. Unflagged and no fault: {no_faults}.")
    harness.verdict("gross faults flagged, %", 100 * found / (count - no_faults), least=100)


if __name__ == "__main__":
    main()
