"""Keep sources, reading options and edits as JSON values, from which a dataset opens again."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from demoreel import edit
from demoreel.api import reading as reading_api
from demoreel.api.paths import PathLike, local_path, reading_from
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.options import OPTIONS, flag_name, given_options

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    """A recipe says how to open and edit a dataset, in any process and from any folder."""

    sources: Sequence[tuple[str, Options]]
    """Each path, glob or URL comes with its keywords for `demoreel.open`."""
    edits: Options
    """These are the keywords for `edit.apply`."""

    @classmethod
    def of(cls, sources: Sequence[PathLike], reading: Options, edits: Options) -> Recipe:
        """Return the recipe for these sources and options, as the command line takes them."""
        if not sources or any(isinstance(source, Dataset) for source in sources):
            raise UsageError(
                "--no-copy opens the source again when training starts, so it needs the path of "
                "a dataset. Give the path, and the edits as options."
            )
        reading, edits = _storable(reading), _storable(edits)
        located = list(map(_absolute, sources))
        keywords = reading_api.reading_keywords(located, reading | edits)
        return cls(list(zip(located, keywords, strict=True)), edits)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Recipe:
        sources = [(str(entry["path"]), dict(entry["options"])) for entry in content["sources"]]
        return cls(sources, dict(content["edits"]))

    def to_json(self) -> dict[str, Any]:
        sources = [{"path": path, "options": dict(options)} for path, options in self.sources]
        return {"sources": sources, "edits": dict(self.edits)}

    @cached_property
    def unedited(self) -> list[Dataset]:
        return [reading_api.open(path, **options) for path, options in self.sources]

    @cached_property
    def dataset(self) -> Dataset:
        """Return the sources, merged and edited."""
        return edit.apply(self.unedited, **self.edits)

    def fingerprints(self) -> dict[str, str]:
        """Return, for each source and each file that an option names, text that changes with it."""
        found = {}
        for options in (self.edits, *(options for _, options in self.sources)):
            for name in filter(_may_name_files, options):
                values = options[name] if isinstance(options[name], list) else [options[name]]
                for path in filter(Path.is_absolute, map(Path, values)):
                    with reading_from(path):
                        found[str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()
        for (source, _), dataset in zip(self.sources, self.unedited, strict=True):
            splits = sorted((name, list(members)) for name, members in dataset.splits.items())
            state = dataset.source.fingerprint(dataset.numbers), list(dataset.numbers), splits
            found[source] = hashlib.sha256(ascii(state).encode()).hexdigest()
        return found


def _absolute(source: PathLike) -> str:
    is_url = isinstance(source, str) and "://" in source
    return os.fspath(source if is_url else local_path(source))


def _may_name_files(option: str) -> bool:
    return option in OPTIONS and "FILE" in (OPTIONS[option].metavar or "")


def _storable(options: Options) -> dict[str, Any]:
    """Return the given options as JSON values, with files named by their absolute paths."""

    def stored(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return [stored(name, item) for item in value]
        if _may_name_files(name) and isinstance(value, str | os.PathLike):
            is_preset = OPTIONS[name].metavar != "FILE" and not local_path(value).is_file()
            return os.fspath(value if is_preset else local_path(value))
        if not isinstance(value, str | int | float):
            raise UsageError(
                f"With --no-copy, {flag_name(name)} is saved as text, so it cannot be {value!r}. "
                "Give it as it is typed on the command line."
            )
        return value

    return {name: stored(name, value) for name, value in given_options(options).items()}
