"""`demoreel.draft_map`."""

from __future__ import annotations

from demoreel.api.arguments import check_rate
from demoreel.api.paths import PathLike, local_path, reading_from, source_paths
from demoreel.formats.folders import draft
from demoreel.model.errors import UsageError
from demoreel.storage.user_files import create_text


def draft_map(
    source: PathLike,
    path: PathLike | None = None,
    *,
    fps: float | None = None,
    follow_links: bool = False,
) -> str:
    """Return a map for a folder of your own tables, videos and images, drafted from the files.

    A comment explains each guess. Give the map to `demoreel.open` as `map`.

    Args:
        path: A new file to write the map to.
        fps: The rate at which the steps were recorded, if the files do not say.
        follow_links: Let links lead outside the folder.

    Raises:
        DemoreelError: If the folder holds nothing to draft from, or `path` exists.

    Example:
        `demoreel.draft_map("recordings", "map.toml", fps=30)`
    """
    check_rate("--fps", fps)
    with reading_from(source):
        folder, *others = source_paths(source)
        if others:
            raise UsageError("A map describes one folder. Name the one that holds all episodes.")
        text = draft.draft_map(folder, fps, follow_links)
    if path is not None:
        create_text(local_path(path), text)
    return text
