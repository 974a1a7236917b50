"""What each address answers. No address names a file, so only this dataset can be reached."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple

from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.rendering.cameras import camera_labels
from demoreel.viewer.episodes import OpenEpisode
from demoreel.viewer.findings import Findings
from demoreel.viewer.listing import Listing, Query
from demoreel.viewer.marking import MarkBook
from demoreel.viewer.summaries import Summaries

_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_EPISODE = re.compile(r"/api/episodes/([0-9]{1,18})(?:/([a-z]+))?")
_EPISODES_KEPT_OPEN = 3
_MOST_ROWS = 200


class Reply(NamedTuple):
    body: bytes
    content_type: str = "application/octet-stream"
    status: HTTPStatus = HTTPStatus.OK


def json_reply(content: Any, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(json.dumps(content, default=str).encode(), "application/json", status)


def refusal(status: HTTPStatus, text: str) -> Reply:
    return json_reply({"error": text}, status)


class Site:
    def __init__(
        self, dataset: Dataset, marks: MarkBook, findings: Findings, busy: Callable[[], bool]
    ) -> None:
        self._dataset = dataset
        self._marks = marks
        self._findings = findings
        self._summaries = Summaries(dataset, busy)
        self._listing = Listing(dataset, self._summaries, marks, findings)
        self._open = lru_cache(_EPISODES_KEPT_OPEN)(lambda position: OpenEpisode(dataset, position))
        self._page = _page_files()
        shown = json.dumps([dataset.path, dataset.inputs, dataset.edits], default=str)
        self.identity = hashlib.sha256(shown.encode()).hexdigest()[:16]
        """Tells this dataset from another that an open tab may have been showing on this port."""

    def close(self) -> None:
        self._summaries.stop()

    def get(self, path: str, parameters: Mapping[str, str]) -> Reply:
        if path in self._page:
            return self._page[path]
        if path == "/api/dataset":
            return json_reply(self._overview())
        if path == "/api/marks":
            return Reply(self._marks.file_content(), "text/plain; charset=utf-8")
        if path == "/api/episodes":
            return json_reply(self._list(parameters))
        number, part = self._episode_address(path)
        position = self._listing.positions[number]
        if part is None:
            return json_reply(self._outline(number, position))
        if part == "thumbnail":
            # Not through the cache, where a screenful would push out the episode being watched.
            return Reply(_thumbnail(self._dataset, position), "image/jpeg")
        if part == "curves":
            return Reply(self._open(position).curves())
        if part == "frames":
            start, count = _integer(parameters, "start"), _integer(parameters, "count", 1)
            return Reply(self._open(position).frames(start, count))
        if part == "values":
            return json_reply(self._open(position).values(_integer(parameters, "step")))
        raise NotFoundError(f"There is nothing at {path}.")

    def put(self, path: str, content: Any) -> Reply:
        number, part = self._episode_address(path)
        if part not in ("drop", "keep"):
            raise NotFoundError(f"Nothing can be changed at {path}.")
        if part == "drop":
            self._marks.set_dropped(number, content)
        else:
            self._marks.set_kept(
                number, self._open(self._listing.positions[number]).episode, content
            )
        return json_reply(self._marks.counts())

    def _episode_address(self, path: str) -> tuple[int, str | None]:
        match = _EPISODE.fullmatch(path)
        if not match:
            raise NotFoundError(f"There is nothing at {path}.")
        if int(match[1]) not in self._listing.positions:
            raise NotFoundError(f"There is no episode {match[1]} in {self._dataset.name}.")
        return int(match[1]), match[2]

    def _overview(self) -> dict[str, Any]:
        dataset = self._dataset
        notes = [{"severity": note.kind, "text": note.text} for note in dataset.notes]
        return {
            "identity": self.identity,
            "name": dataset.name,
            "path": dataset.path,
            "format": dataset.format,
            "episodes": len(dataset),
            "first": int(dataset.numbers[0]),
            "fps": dataset.fps,
            "robot": dataset.robot,
            "splits": {name: len(members) for name, members in dataset.splits.items()},
            "edits": list(dataset.edits),
            "notes": [*self._findings.get(None, []), *notes],
            "hasCameras": bool(camera_labels(dataset.schema)),
            "hasFindings": any(number is not None for number in self._findings),
            "marks": self._marks.counts(),
            "marksFile": self._marks.path.name,
            "marksCommand": self._marks.command,
        }

    def _list(self, parameters: Mapping[str, str]) -> dict[str, Any]:
        query = Query(**{key: parameters[key] for key in vars(Query()) if key in parameters})
        count = min(max(_integer(parameters, "count", _MOST_ROWS), 0), _MOST_ROWS)
        near = _integer(parameters, "near") if "near" in parameters else None
        return self._listing.page(query, _integer(parameters, "offset", 0), count, near)

    def _outline(self, number: int, position: int) -> dict[str, Any]:
        """An episode that cannot be opened still has one, so that it can be marked to drop."""
        about = {
            "number": number,
            "splits": [
                name for name, members in self._dataset.splits.items() if position in members
            ],
            "findings": self._findings.get(number, []),
            "dropped": number in self._marks.dropped,
        }
        try:
            opened = self._open(position)
            return about | opened.outline() | {"keep": self._marks.kept(number, opened.episode)}
        except DemoreelError as error:
            return about | {"errors": [str(error)]}


class NotFoundError(UsageError):
    pass


def _thumbnail(dataset: Dataset, position: int) -> bytes:
    try:
        return OpenEpisode(dataset, position).thumbnail()
    except DemoreelError:
        return b""


def _integer(parameters: Mapping[str, str], name: str, default: int | None = None) -> int:
    text = parameters.get(name, str(default))
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise UsageError(f"{name} must be a whole number.")
    return int(text)


def _page_files() -> dict[str, Reply]:
    replies = {}
    pending = [("", files("demoreel.viewer") / "page")]
    while pending:
        address, entry = pending.pop()
        if entry.is_dir():
            pending += [(f"{address}/{child.name}", child) for child in entry.iterdir()]
        elif kind := _PAGE_TYPES.get(PurePath(entry.name).suffix):
            replies[address] = Reply(entry.read_bytes(), f"{kind}; charset=utf-8")
    return replies | {"/": replies["/index.html"]}
