"""Record a dataset, frame by frame or by whole episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from demoreel.api.arguments import check_count, check_rate, target_named
from demoreel.api.paths import PathLike, real_path
from demoreel.api.recording_start import start
from demoreel.api.updating import append_with
from demoreel.api.writing import write_dataset
from demoreel.formats.registry import TARGETS, find_target
from demoreel.jobs.recording.base import INHERITED, Base
from demoreel.jobs.recording.draft import Draft
from demoreel.jobs.recording.fields import Declared, declared_fields, fields_like
from demoreel.jobs.recording.folder import RecordingFolder
from demoreel.jobs.recording.intake import (
    Frame,
    WholeEpisode,
    checked_final,
    checked_task,
)
from demoreel.jobs.recording.plan import Plan
from demoreel.jobs.recording.setup import Settings, Setup
from demoreel.jobs.recording.values import flattened
from demoreel.jobs.report import Report
from demoreel.media.video import EpisodeEncoder
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Field
from demoreel.model.labels import NO_LABELS
from demoreel.model.notes import Note
from demoreel.model.wording import counted, listed_names
from demoreel.reporting.terminal import tell
from demoreel.storage.staging import Staging, holds_anything


def create(
    destination: PathLike,
    format: str | None = None,
    *,
    fps: float | None = None,
    robot: str | None = None,
    schema: Declared | None = None,
    action: str | Sequence[str] | None = None,
    state: str | Sequence[str] | None = None,
    codec: str | None = None,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    images: bool | None = None,
    names: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    quiet: bool = False,
) -> Recorder:
    """Start recording a dataset, which appears when the recorder is closed.

    When resuming, an argument that is left out is taken from what is there.

    Args:
        destination: Where to write.
        format: The format, as in `demoreel.write`. By default it is `"lerobot"`.
        fps: The rate of the steps. LeRobot needs it.
        robot: The robot's name.
        schema: The fields, as `Field`s or as `{"action": {"dtype": "float32", "shape": [7]}}`.
            By default they are those of the first frame.
        action: The fields to join into the action, where names do not make that evident.
        state: The fields to join into the state, likewise.
        codec: As in `demoreel.write`.
        quality: As in `demoreel.write`.
        jpeg_quality: As in `demoreel.write`.
        images: As in `demoreel.write`.
        names: As in `demoreel.write`.
        resume: Continue an unfinished recording, or add to a finished dataset, if there is one.
        overwrite: Replace a finished dataset, once the new one is whole.
        workers: The number of processes for the closing write.
        quiet: Show no progress. Notes are still logged.

    Returns:
        A recorder, which is best used in a `with` block.

    Raises:
        UsageError: An argument is wrong, or contradicts what is being resumed.
        DemoreelError: `destination` is taken, locked or not writable.

    Example:
        ```python
        import demoreel

        with demoreel.create("waves", fps=30) as recorder:
            for step in range(10):
                recorder.add_frame({"state": [step / 10], "action": [step / 10 + 0.1]})
            recorder.save_episode(task="wave")
        ```
    """
    if resume and overwrite:
        raise UsageError("resume=True keeps a dataset and overwrite=True replaces it. Give one.")
    check_rate("fps", fps)
    check_count("workers", workers)
    settings = Settings(
        format,
        None if fps is None else float(fps),
        robot,
        None if action is None else listed_names(action),
        None if state is None else listed_names(state),
        *(codec, quality, jpeg_quality, images, names),
    )
    return Recorder(
        real_path(destination),
        settings,
        None if schema is None else declared_fields(schema),
        resume,
        overwrite,
        {"workers": workers, "quiet": quiet},
    )


class Recorder:
    """A recorder takes frames or episodes, from one thread at a time.

    `demoreel.create` makes one. Leaving its `with` block closes it.

    Example:
        ```python
        import demoreel

        with demoreel.create("takes_of_one", fps=30) as recorder:
            recorder.add_episode({"action": [[0.0], [0.1]]}, task="wave")
        print(recorder.episodes, recorder.report.steps)
        ```
    """

    def __init__(
        self,
        destination: Path,
        settings: Settings,
        declared: list[Field] | None,
        resume: bool,
        overwrite: bool,
        running: Mapping[str, Any],
    ) -> None:
        self.report: Report | None = None
        """This is the report of the closing write, once there has been one."""
        self._destination = destination
        self._running = running
        self._base: Base | None = None
        self._plan: Plan | None = None
        self._encoders: Mapping[str, EpisodeEncoder] = {}
        self._draft: Draft | None = None
        self._closed = False
        setup = Setup(settings, (), {}, declared is not None, overwrite, appends=False)
        settings.options  # noqa: B018  (checks them)
        target_named(settings.target)
        with self._disk_errors():
            self._recording = RecordingFolder(Staging(destination, _is_file_name(destination)))
            try:
                self._setup, self._base = start(self._recording, setup, declared, resume)
                if fields := self._setup.fields or declared:
                    settled = replace(self._setup, fields=fields)
                    self._adopt(Plan.settle(settled, destination, self._base))
            except BaseException:
                self._recording.release()
                raise

    @property
    def episodes(self) -> int:
        """Return the number of saved episodes, including those of earlier runs."""
        if self.report:
            return self.report.episodes
        return len(self._base.stored if self._base else ()) + len(self._recording.saved)

    @property
    def unsaved_steps(self) -> int:
        """Return the number of steps since the last saved episode."""
        return self._draft.length if self._draft else 0

    def add_frame(self, frame: Mapping[str, Any], task: str | None = None) -> None:
        """Add a step to the current episode. If the encoders are behind, this waits.

        Args:
            frame: The value of each field. Values are copied, so buffers may be reused. A
                camera may be the path of an image file, which is not re-encoded where the
                format holds it.
            task: The step's instruction.

        Raises:
            UsageError: A key, shape or dtype is wrong. The frame then changes nothing.
            DemoreelError: The disk is full. Only the unsaved episode is lost.

        Example:
            ```python
            import numpy as np

            import demoreel

            with demoreel.create("frames", fps=30) as recorder:
                image = np.zeros((48, 64, 3), np.uint8)
                recorder.add_frame({"top": image, "action": [0.0, 0.1]}, task="wave")
                recorder.save_episode()
            ```
        """
        self._check_open()
        if self._draft and self._draft.torn:
            raise UsageError("A call was interrupted. Save or discard this episode first.")
        given = Frame(frame, self._known_fields)
        plan = self._plan or self._plan_for(given)
        blocks, task = given.checked(plan.setup, task, self._draft.names if self._draft else ())
        with self._disk_errors():
            self._draft = self._draft or self._new_draft(plan)
            self._draft.append(blocks, [task], 1)

    def save_episode(
        self,
        task: str | None = None,
        *,
        split: str | Sequence[str] = (),
        attrs: Mapping[str, Any] | None = None,
        final: Mapping[str, Any] | None = None,
    ) -> int:
        """End the current episode. It is on the disk when this returns.

        Args:
            task: The instruction of the steps that were given none.
            split: The split or splits that the episode belongs to.
            attrs: What is known of the episode as a whole.
            final: The observation after the last action, by field.

        Returns:
            The episode's number.

        Raises:
            UsageError: There is no step, or an argument is wrong. The steps are kept.
            DemoreelError: The disk is full. Only the unsaved episode is lost.

        Example:
            ```python
            import demoreel

            with demoreel.create("saved", fps=30) as recorder:
                recorder.add_frame({"action": [0.0, 0.1]})
                recorder.save_episode("wave", split="val", attrs={"success": True})
            ```
        """
        self._check_open()
        if not (self._plan and self._draft and self._draft.length):
            raise UsageError("There is no step to save. Call add_frame first.")
        splits = [split] if isinstance(split, str) else list(dict.fromkeys(split or ()))
        if not all(isinstance(name, str) and name for name in splits):
            raise UsageError(f"split cannot be {split!r}. Give a name, or a list of names.")
        setup = self._plan.setup
        described = checked_task(task), splits, flattened(attrs or {})
        with self._disk_errors():
            saved = self._draft.describe(*described, checked_final(setup, final or {}))
            self._draft.finish(saved)
            self._recording.keep_draft(setup)
        self._draft = None
        stored = self._base.stored.numbers if self._base else ()
        follows = stored and find_target(setup.settings.target).keeps_numbers
        return stored[-1] + len(self._recording.saved) if follows else self.episodes - 1

    def discard_episode(self) -> None:
        """Forget the steps since the last saved episode.

        Example:
            ```python
            import demoreel

            with demoreel.create("discarded", fps=30) as recorder:
                recorder.add_frame({"action": [0.0, 0.1]})
                recorder.discard_episode()
                print(recorder.unsaved_steps)
            ```
        """
        draft, self._draft = self._draft, None
        if draft:
            draft.discard()

    def add_episode(
        self,
        arrays: Mapping[str, Any],
        task: str | None = None,
        *,
        split: str | Sequence[str] = (),
        attrs: Mapping[str, Any] | None = None,
        final: Mapping[str, Any] | None = None,
    ) -> int:
        """Add and save a whole episode, or nothing if it is refused.

        Args:
            arrays: Time-first arrays by field, or another dataset's episode, which brings its
                attributes and labels. A camera may be the path of an mp4 file with one frame a
                step, or a list of image files. These are not re-encoded where the format holds
                them.
            task: The instruction. It replaces the episode's own, unless some steps lack one.
            split: The split or splits that the episode belongs to.
            attrs: What is known of the episode as a whole.
            final: The observation after the last action, by field.

        Returns:
            The episode's number.

        Raises:
            UsageError: The arrays do not fit each other or the fields, or frames are unsaved.
            DemoreelError: A file cannot be read, or the disk is full.

        Example:
            ```python
            import numpy as np

            import demoreel

            with demoreel.create("whole", fps=30) as recorder:
                recorder.add_episode({"action": np.zeros((20, 7), np.float32)}, task="wave")
            ```
        """
        self._check_open()
        if self.unsaved_steps:
            raise UsageError("Frames have been added. Call save_episode or discard_episode first.")
        self.discard_episode()
        episode = WholeEpisode(arrays, self._known_fields)
        if isinstance(arrays, Episode):
            attrs = arrays.attrs if attrs is None else attrs
            final = arrays.final if final is None else final
        earlier = self._plan
        plan = earlier or self._plan_for(episode)
        try:
            with self._disk_errors():
                self._draft = self._new_draft(plan)
                episode.store(plan.setup, self._draft, task)
                self._draft.labels = arrays.labels if isinstance(arrays, Episode) else NO_LABELS
            return self.save_episode(task, split=split, attrs=attrs, final=final)
        finally:
            self.discard_episode()
            if not self._recording.saved:
                self._plan = earlier

    def close(self, *, skip_bad: bool = False) -> Report | None:
        """Write the dataset. Unsaved steps are discarded, with a warning.

        Args:
            skip_bad: Leave out episodes that prove corrupt, as a video that was given may.

        Returns:
            The report of the write, or None if no episode was added.

        Raises:
            DemoreelError: The write failed. The saved episodes stay, and can be resumed.

        Example:
            ```python
            import demoreel

            recorder = demoreel.create("closed", fps=30)
            recorder.add_episode({"action": [[0.0], [0.1]]}, task="wave")
            print(recorder.close().episodes)
            ```
        """
        if not self._closed:
            with self._ending():
                if self._plan and self._recording.saved:
                    self._publish(self._plan, skip_bad)
                elif self._base is None:
                    _warn(f"no episode was saved, so {self._destination} is not written")
        return self.report

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None or self._closed:
            self.close()
        elif self._setup.overwrite and self._recording.saved and holds_anything(self._destination):
            with self._ending():
                _warn(f"{self._destination} is not replaced, after an error. {self._kept()}")
        else:
            try:
                self.close()
            except DemoreelError as error:  # The caller's own exception must not be hidden.
                _warn(str(error))

    @property
    def _known_fields(self) -> Sequence[Field]:
        if self._plan:
            return self._plan.setup.fields
        return list(self._base.stored.schema.values()) if self._base else ()

    def _plan_for(self, given: Frame | WholeEpisode) -> Plan:
        """Return the plan for these fields. It counts only once a step has been taken under it."""
        base = self._base.named_as(given.names) if self._base else None
        fields = fields_like(given.first_step()) if base is None else base.schema.values()
        with self._disk_errors():
            setup = replace(self._setup, fields=list(fields))
            return Plan.settle(setup, self._destination, self._base)

    def _adopt(self, plan: Plan) -> None:
        self._encoders = plan.encoders()
        self._plan = plan

    def _new_draft(self, plan: Plan) -> Draft:
        if plan is not self._plan:
            self._adopt(plan)
        return Draft(self._recording.draft, plan.setup, self._encoders)

    def _publish(self, plan: Plan, skip_bad: bool) -> None:
        recording = self._recording
        running = {**self._running, "skip_bad": skip_bad, "staging": recording.staging}
        running["also_delete"] = (recording.episodes,)
        try:
            dataset = plan.dataset(recording.folder, recording.saved)
            if self._base:
                # Each episode has been checked against the dataset's fields.
                running |= {name: getattr(plan.setup.settings, name) for name in INHERITED}
                report = append_with(self._destination, [dataset], allow_missing=True, **running)
            else:
                running |= {"overwrite": plan.setup.overwrite, "in_place": True}
                target = plan.setup.settings.target
                report = write_dataset(dataset, self._destination, target, plan.options, **running)
            self.report = report
        except DemoreelError as error:
            error.args = (f"{error} {self._kept()}",)
            raise

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("This recording is closed. Continue with create(..., resume=True).")

    def _kept(self) -> str:
        return (
            f"The saved episodes are safe in {self._recording.folder}; "
            "demoreel.create(..., resume=True) has them all."
        )

    @contextmanager
    def _ending(self) -> Iterator[None]:
        self._closed = True
        try:
            if self.unsaved_steps:
                _warn(f"{counted(self.unsaved_steps, 'step')} of an unsaved episode left out")
            self.discard_episode()
            with self._disk_errors():
                yield
        finally:
            self._recording.release()

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard_episode()
            raise DemoreelError(
                f"{self._destination} cannot be written ({error.strerror or error}). Check the "
                "disk's free space and permissions. Only an unsaved episode is lost."
            ) from error


def _is_file_name(destination: Path) -> bool:
    return any(destination.suffix.lower() in target.file_suffixes for target in TARGETS)


def _warn(text: str) -> None:
    tell(Note("warning", text))
