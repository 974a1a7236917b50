"""Define the errors that demoreel raises on purpose."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.model.flag_wording import in_callers_words
from demoreel.options import OPTIONS, flag_name

REPLACE_OR_SKIP = "Restore the file from a good copy, or add --skip-bad to leave it out."


class DemoreelError(Exception):
    """This is the base of demoreel's errors. The message names the cause and the remedy.

    Example:
        ```python
        import demoreel

        try:
            demoreel.open("nowhere")
        except demoreel.DemoreelError as error:
            print(error)
        ```
    """

    def __str__(self) -> str:
        return in_callers_words(super().__str__())


class UsageError(DemoreelError):
    """The request cannot be met as given, because an option is wrong or missing.

    Example:
        ```python
        import demoreel

        try:
            demoreel.open("build/demo/rlds", fps=0)
        except demoreel.UsageError as error:
            print(error)
        ```
    """


def check_choice(name: str, value: str | None) -> None:
    """Refuse a value that is not among the option's choices. None leaves the choice open."""
    choices = OPTIONS[name].choices
    if value is not None and value not in choices:
        raise UsageError(
            f"{flag_name(name)} cannot be {value!r}. Use one of: {', '.join(choices)}."
        )


def check_needed(option: str, value: object, needed: str, is_present: object) -> None:
    """Refuse an option that was given without the one that it serves."""
    if value and not is_present:
        raise UsageError(f"{option} does nothing without {needed}.")


@dataclass(frozen=True)
class Place:
    """A place says where in a source something lies. What is not known is None.

    Attributes:
        file: The file's path.
        episode: The episode's number in the source.
        field: The field's name.
        step: The step's number.
    """

    file: Path | None = None
    episode: int | None = None
    field: str | None = None
    step: int | None = None

    def within(self, field: str) -> Place:
        return replace(self, field=field)

    def at(self, step: int) -> Place:
        return replace(self, step=step)

    def relative_to(self, folder: Path) -> Place:
        """Return the place without an absolute path, which nothing that is stored may hold."""
        if self.file is None:
            return self
        inside = self.file.is_relative_to(folder)
        return replace(self, file=self.file.relative_to(folder) if inside else Path(self.file.name))

    def __str__(self) -> str:
        labelled = {"episode": self.episode, "field": self.field, "step": self.step}
        parts = [f"{label} {value}" for label, value in labelled.items() if value is not None]
        return ", ".join([str(self.file), *parts] if self.file else parts)


class DamagedDataError(DemoreelError):
    """Part of a source is missing or corrupt. The rest may be valid.

    Attributes:
        place: The file, episode, field and step, as far as they are known.
        problem: What is wrong there.
        remedy: What to do about it.
        code: What `check` calls this corruption, where the reader knows.

    Example:
        ```python
        import demoreel

        try:
            actions = demoreel.open("build/demo/lerobot")[0]["action"][:]
        except demoreel.DamagedDataError as error:
            print(error.place.file, error.problem)
        ```
    """

    def __init__(
        self, place: Place, problem: str, remedy: str = REPLACE_OR_SKIP, code: str | None = None
    ) -> None:
        super().__init__(f"{place}: {problem}. {remedy}")
        self.place = place
        self.problem = problem
        self.remedy = remedy
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.place, self.problem, self.remedy, self.code)


class ParsingError(Exception):
    """Corruption was met below the level that knows its place."""

    def __init__(self, problem: str, code: str | None = None) -> None:
        super().__init__(problem)
        self.code = code

    def at(self, place: Place) -> DamagedDataError:
        return DamagedDataError(place, str(self), code=self.code)
