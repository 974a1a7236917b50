"""Score a dataset: measure its episodes in parallel, and then judge them together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from demoreel.edit.mapped import source_numbers
from demoreel.jobs.collecting import Cluster as Cluster
from demoreel.jobs.collecting import batches, run_all
from demoreel.jobs.observer import Observer
from demoreel.jobs.processes import usable_cpus
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.wording import counted
from demoreel.reporting.progress import StderrProgress
from demoreel.scoring.cache import cache_scores, cached_scores, stamp_of
from demoreel.scoring.duplicates import Duplicates
from demoreel.scoring.image_flags import ImageJudge
from demoreel.scoring.lag_flags import judge_lags
from demoreel.scoring.measuring import Measured, Measurer
from demoreel.scoring.motion_flags import MotionJudge
from demoreel.scoring.peers import COMMON, FEWEST_PEERS, Peers
from demoreel.scoring.result import DatasetFinding, EpisodeScore, ScoreReport
from demoreel.scoring.spellings import usual_spellings

_SMALLEST_BATCH_WITHOUT_IMAGES = 100


def score_dataset(
    dataset: Dataset,
    images: bool = True,
    workers: int = 1,
    observer: Observer | None = None,
    cluster: Cluster | None = None,
) -> ScoreReport:
    """Return the kept scores of a dataset, or else compute them and keep them."""
    stamp = stamp_of(dataset)
    if kept := cached_scores(dataset, stamp, images):
        return kept
    if not len(dataset):
        return ScoreReport(path=dataset.path, name=dataset.name, images=images, episodes=[])
    with np.errstate(all="ignore"):
        measurer = Measurer(dataset, images)
        measured = _measure(measurer, workers, observer or Observer(), cluster)
        report = _judge(measurer, measured, images)
    cache_scores(dataset, report, stamp)
    return report


def score_with_progress(
    dataset: Dataset,
    images: bool = True,
    workers: int | None = None,
    quiet: bool = False,
    cluster: Cluster | None = None,
) -> ScoreReport:
    """Score on every CPU unless `workers` is given, with progress on stderr."""
    with StderrProgress(quiet) as progress:
        return score_dataset(dataset, images, workers or usable_cpus(), progress, cluster)


def _measure(
    measurer: Measurer, workers: int, observer: Observer, cluster: Cluster | None
) -> list[Measured]:
    numbers = measurer.dataset.numbers
    smallest = 1 if measurer.cameras else _SMALLEST_BATCH_WITHOUT_IMAGES
    work = [partial(Measurer.measure, numbers=b) for b in batches(numbers, workers, smallest)]
    results = run_all(measurer, work, workers, observer, ("scoring", len(numbers)), cluster)
    return [episode for batch in results for episode in batch]


def _judge(measurer: Measurer, measured: Sequence[Measured], images: bool) -> ScoreReport:
    dataset = measurer.dataset
    fixes = usual_spellings(episode.task for episode in measured)
    tasks = [fixes.get(episode.task, episode.task) for episode in measured]
    peers = Peers(tasks, source_numbers(dataset), dataset.fps, _exact_copies(measured))
    _flag_damage(measurer.cameras, measured, peers)
    motion = MotionJudge(measurer.channels, measured, peers)
    motion.run()
    cameras = ImageJudge(measurer.cameras, measured, peers)
    cameras.run(motion.judged | np.array([episode.motion is None for episode in measured]))
    judge_lags(measurer, measured, peers, motion.judged)
    duplicates = Duplicates(measurer, measured, peers)
    if motion.judged.any():
        extremes = np.hstack([motion.stacked("low"), motion.stacked("high")])
        arm = np.tile(measurer.channels.is_pose, 2)
        duplicates.by_motion(motion.judged, [extremes[:, arm], motion.stacked("path")])
    if fullest := max(cameras.seen, key=lambda name: len(cameras.seen[name]), default=None):
        duplicates.by_images(fullest, cameras.seen[fullest])
    return ScoreReport(
        path=dataset.path,
        name=dataset.name,
        images=images,
        episodes=_episode_scores(measured, peers, duplicates.groups()),
        findings=[*peers.findings, *_spelling_findings(measured, peers, fixes), *_gaps(measurer)],
        task_fixes=fixes,
    )


def _exact_copies(measured: Sequence[Measured]) -> Array:
    """Mark the episodes that move exactly as an earlier one does."""
    copies, firsts = np.zeros(len(measured), bool), dict[bytes, int]()
    for row, episode in enumerate(measured):
        if episode.motion and episode.moving:
            copies[row] = firsts.setdefault(episode.motion.digest, row) != row
    return copies


def _flag_damage(cameras: Sequence[str], measured: Sequence[Measured], peers: Peers) -> None:
    """Flag corrupt episodes. A camera that many of them lack is one finding about the dataset."""
    counts = Counter(flag.field for episode in measured for flag in episode.damage)
    absent = [name for name in cameras if counts[name] > max(2, COMMON * len(measured))]
    for flags, episode in zip(peers.flags, measured, strict=True):
        flags += [flag for flag in episode.damage if flag.field not in absent]
    for name in absent:
        pairs = zip(peers.numbers, measured, strict=True)
        numbers = tuple(n for n, episode in pairs if any(f.field == name for f in episode.damage))
        text = f"{name} cannot be read in {len(numbers):,} episodes; `demoreel check` says why"
        peers.findings.append(DatasetFinding("corrupt", text, numbers, name))


def _episode_scores(
    measured: Sequence[Measured], peers: Peers, alike: dict[int, list[int]]
) -> list[EpisodeScore]:
    scores = peers.scores()
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    return [
        EpisodeScore(
            episode=int(peers.numbers[row]),
            length=episode.length,
            task=episode.task,
            score=round(float(scores[row]), 4),
            rank=int(ranks[row]),
            flags=tuple(peers.flags[row]),
            measures=peers.measures[row],
            duplicates=tuple(peers.numbers[r] for r in alike.get(row, ())[:20] if r != row),
            moving=episode.moving,
            subtasks=episode.motion.subtasks if episode.motion else (),
            lags=peers.lags[row],
        )
        for row, episode in enumerate(measured)
    ]


def _spelling_findings(
    measured: Sequence[Measured], peers: Peers, fixes: dict[str, str]
) -> list[DatasetFinding]:
    if not fixes:
        return []
    counts = Counter(episode.task for episode in measured)
    shown = [f"{old!r} ({counts[old]:,}) for {new!r}" for old, new in list(fixes.items())[:5]]
    text = f"{counted(len(fixes), 'task text')} may be misspelt: {', '.join(shown)}"
    numbers = tuple(n for n, m in zip(peers.numbers, measured, strict=True) if m.task in fixes)
    remedy = "--tasks-from FILE, where FILE is from score --save-tasks"
    return [DatasetFinding("task-spelling", text, numbers, remedy=remedy)]


def _gaps(measurer: Measurer) -> list[DatasetFinding]:
    """Say what could not be judged, so that no flags is not taken for a clean result."""
    channels, texts = measurer.channels, []
    if not channels.all:
        texts.append("no motion was measured, since the dataset has no state or action")
    elif channels.is_action.any() and not (len(channels.commands) or channels.is_action.all()):
        texts.append("no part of the state was seen to follow the action, so that was not judged")
    if measurer.dataset.fps is None:
        texts.append(
            f"the fps is unknown, so {counted(round(channels.rate), 'step')} count as a second"
        )
    if len(measurer.dataset) < FEWEST_PEERS:
        texts.append(f"with under {FEWEST_PEERS} episodes, there are no peers to compare with")
    return [DatasetFinding("note", text) for text in texts]
