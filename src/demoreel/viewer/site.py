"""Answer each route. No route names a file, so only this dataset can be reached."""

from __future__ import annotations

import hashlib
import json
import re
import struct
import threading
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from cachetools import LRUCache

from demoreel.geometry.urdf import Robot
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.storage.source_file import is_remote
from demoreel.viewer import band
from demoreel.viewer.distributions import column_kinds, distributions
from demoreel.viewer.episodes import OpenEpisode, image_labels
from demoreel.viewer.evidence import Evidence
from demoreel.viewer.images import entry
from demoreel.viewer.listing import Listing, Query
from demoreel.viewer.marking import Change
from demoreel.viewer.review import Review
from demoreel.viewer.scene import build_scene, has_scene
from demoreel.viewer.table import EpisodeTable

Parameters = Mapping[str, str]

_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_EPISODE = re.compile(r"/api/episodes/([0-9]{1,18})(?:/([a-z]+))?")
_EPISODES_KEPT_OPEN = 4
_MOST_ROWS = 200
_MOST_THUMBNAILS = 16


class Reply(NamedTuple):
    body: bytes
    content_type: str = "application/octet-stream"
    status: HTTPStatus = HTTPStatus.OK


class NotFoundError(UsageError):
    pass


def json_reply(content: Any, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(json.dumps(content, default=str).encode(), "application/json", status)


def refusal(status: HTTPStatus, text: str) -> Reply:
    return json_reply({"error": text}, status)


def _packed(outline: Any, arrays: Iterable[Array]) -> Reply:
    """Return the size of some JSON, that JSON, and little-endian float64 values, in one reply."""
    text = json_reply(outline).body
    text += b" " * (-len(text) % 8)
    values = (np.asarray(array, "<f8").tobytes() for array in arrays)
    return Reply(b"".join([struct.pack("<Q", len(text)), text, *values]))


class Site:
    def __init__(
        self, dataset: Dataset, review: Review, evidence: Evidence, robot: Robot | None = None
    ) -> None:
        self.marks_file = review.book.path
        self.answering: set[object] = set()
        """The background scan makes way for these requests while they are in progress."""
        self._dataset = dataset
        self._review = review
        self._evidence = evidence
        self._robot = robot
        self._table = EpisodeTable(dataset, lambda: bool(self.answering))
        self._listing = Listing(dataset, self._table, review, evidence)
        self._opened: LRUCache[int, OpenEpisode] = LRUCache(_EPISODES_KEPT_OPEN)
        self._opening = threading.Lock()
        self._page = _page_files()

    def close(self) -> None:
        self._table.stop()

    def get(self, path: str, parameters: Parameters) -> Reply:
        if path in self._page:
            return self._page[path]
        if match := _EPISODE.fullmatch(path):
            return self._of_episode(int(match[1]), match[2], parameters)
        match path:
            case "/api/dataset":
                return json_reply(self._about())
            case "/api/status":
                self._review.book.refresh()
                return json_reply(self._status())
            case "/api/overview":
                return json_reply(self._overview(parameters))
            case "/api/episodes":
                return json_reply(self._list(parameters))
            case "/api/numbers":
                return json_reply(self._listing.numbers(_query(parameters)))
            case "/api/thumbnails":
                return Reply(self._thumbnails(parameters.get("episodes", "")))
            case "/api/texts":
                return json_reply(self._review.texts(self._listing.stored_texts()))
            case "/api/marks":
                return Reply(self._review.book.file_content(), "text/plain; charset=utf-8")
        raise NotFoundError(f"There is nothing at {path}.")

    def put(self, path: str, request: Any) -> Reply:
        if not isinstance(request, dict):
            raise UsageError("Send a JSON object.")
        match path:
            case "/api/marks":
                return json_reply(self._mark(request))
            case "/api/export":
                return json_reply(self._review.commands(bool(request.get("dryRun"))))
            case "/api/scan":
                self._table.start_scan()
            case "/api/scores":
                self._evidence.start_scoring()
            case _:
                raise NotFoundError(f"Nothing can be changed at {path}.")
        return json_reply(self._status())

    def _of_episode(self, number: int, part: str | None, parameters: Parameters) -> Reply:
        position = self._position(number)
        match part:
            case None:
                return self._outline(number, position)
            case "marks":
                self._review.book.refresh()
                return json_reply(self._marks(position))
            case "frames":
                start, count = _integer(parameters, "start"), _integer(parameters, "count", 1)
                return Reply(self._open(position).frames(start, count))
            case "values":
                return json_reply(self._open(position).values(_integer(parameters, "step")))
            case "preview":
                return Reply(OpenEpisode(self._dataset, position).preview())
            case "subtasks":
                return json_reply(self._evidence.subtasks(position))
            case "band":
                return self._band(position)
            case "scene":
                scene = build_scene(self._dataset.schema, self._open(position).episode, self._robot)
                return _packed(scene.outline(), scene.arrays())
        raise NotFoundError(f"An episode has no {part}.")

    def _position(self, number: Any) -> int:
        if type(number) is not int or number not in self._listing.positions:
            raise NotFoundError(f"There is no episode {number} in {self._dataset.name}.")
        return self._listing.positions[number]

    def _open(self, position: int, retry: bool = False) -> OpenEpisode:
        """Return an episode. With `retry`, one that had errors is opened anew."""
        with self._opening:
            opened = self._opened.get(position)
        if opened is None or (retry and opened.errors):
            opened = OpenEpisode(self._dataset, position)
            with self._opening:
                self._opened[position] = opened
        return opened

    def _about(self) -> dict[str, Any]:
        dataset = self._dataset
        shown = json.dumps([dataset.path, dataset.inputs, dataset.edits], default=str)
        return {
            "identity": f"{dataset.name}-{hashlib.sha256(shown.encode()).hexdigest()[:6]}",
            "name": dataset.name,
            "path": dataset.path,
            "format": dataset.format,
            "episodes": len(dataset),
            "fps": dataset.fps,
            "robot": dataset.robot,
            "splits": {name: len(members) for name, members in dataset.splits.items()},
            "edits": list(dataset.edits),
            "hasCameras": bool(image_labels(dataset.schema)),
            "hasScene": has_scene(dataset.schema, self._robot),
            "marksFile": self.marks_file.name,
            "status": self._status(),
        }

    def _status(self) -> dict[str, Any]:
        """Return what changes while the page is open."""
        evidence, book = self._evidence, self._review.book
        return {
            "revision": book.revision,
            "counts": self._review.counts(),
            "unnamedMarks": book.unnamed,
            "columns": column_kinds(self._listing.columns()),
            "unread": self._table.unread,
            "scanning": self._table.scanning,
            "scored": evidence.report is not None,
            "scoring": evidence.scoring,
            "scoringFailure": evidence.failure,
            "canPropose": evidence.can_propose,
            "findings": evidence.of_dataset(),
        }

    def _overview(self, parameters: Parameters) -> dict[str, Any]:
        # Reading every episode of a remote dataset may download all of it.
        if is_local := not is_remote(self._dataset.path):
            self._table.start_scan()
        unread, table = self._table.unread, self._listing.columns()
        listed, _ = self._listing.matching(_query(parameters))
        return {
            "charts": distributions(table, listed, parameters.get("charts", "").splitlines()),
            "steps": pc.sum(table["length"]).as_py(),
            "unread": unread,
            "scanning": bool(unread and is_local) or self._table.scanning,
        }

    def _list(self, parameters: Parameters) -> dict[str, Any]:
        count = min(max(_integer(parameters, "count", _MOST_ROWS), 0), _MOST_ROWS)
        near = _integer(parameters, "near") if "near" in parameters else None
        offset = _integer(parameters, "offset", 0)
        return self._listing.page(_query(parameters), offset, count, near, "wide" in parameters)

    def _thumbnails(self, numbers: str) -> bytes:
        entries = []
        for number in re.findall("[0-9]{1,18}", numbers)[:_MOST_THUMBNAILS]:
            # Not through `_open`, where a screenful would push out the episode being watched.
            try:
                entries.append(OpenEpisode(self._dataset, self._position(int(number))).thumbnail())
            except DemoreelError:
                entries.append(entry(b""))
        return b"".join(entries)

    def _outline(self, number: int, position: int) -> Reply:
        """Return the outline and the curves. A corrupt episode has one, so it can be dropped."""
        self._table.retry(position)
        self._review.book.refresh()
        splits = self._dataset.splits
        about = {
            "number": number,
            "source": self._review.target(position).source,
            "splits": [name for name, members in splits.items() if position in members],
            "marks": self._marks(position),
        }
        try:
            opened = self._open(position, retry=True)
            about |= opened.outline() | self._evidence.of_episode(position, opened.episode)
        except DemoreelError as error:
            about |= {"errors": [str(error)]} | self._evidence.of_episode(position, None)
            return _packed(about, [])
        return _packed(about, (curve.values for curve in opened.curves))

    def _band(self, position: int) -> Reply:
        self._table.wait_for_scan()
        tasks = self._listing.columns()["task"].fill_null("")
        same = np.flatnonzero(np.asarray(pc.equal(tasks, tasks[position]))).tolist()
        others = [at for at in same if at != position and not self._review.marks_at(at).drop]
        values, count = band.band(self._dataset, others, self._open(position).curves)
        return _packed({"episodes": count, "points": band.POINTS}, [values])

    def _marks(self, position: int) -> dict[str, Any]:
        return {"revision": self._review.book.revision} | self._review.of_episode(position)

    def _mark(self, request: dict[str, Any]) -> dict[str, Any]:
        """Make a change. The reply has the marks of the episode that the page is `showing`."""
        showing = request.get("showing")
        position = None if showing is None else self._position(showing)
        change = self._change(request)
        changed = self._review.numbers_in(change)
        return {
            "title": change.title,
            "changed": len(changed),
            "first": min(changed, default=None),
            "marks": None if position is None else self._marks(position),
            "status": self._status(),
        }

    def _change(self, request: dict[str, Any]) -> Change:
        review, tab = self._review, str(request.get("tab"))
        match request.get("do"):
            case "undo":
                return review.book.undo(tab)
            case "redo":
                return review.book.redo(tab)
            case "propose":
                return review.propose(tab, self._evidence.proposals())
            case "remove proposals":
                return review.reject_proposals(tab)
            case "remove others":
                return review.remove_others(tab)
        if not isinstance(numbers := request.get("episodes"), list):
            raise UsageError("The request names no episodes.")
        return review.apply(tab, list(map(self._position, numbers)), request)


def _query(parameters: Parameters) -> Query:
    return Query(**{key: parameters[key] for key in vars(Query()) if key in parameters})


def _integer(parameters: Parameters, name: str, default: int | None = None) -> int:
    text = parameters.get(name, str(default))
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise UsageError(f"{name} must be a whole number.")
    return int(text)


def _page_files() -> dict[str, Reply]:
    replies = {}
    pending = [("", files("demoreel.viewer") / "page")]
    while pending:
        address, item = pending.pop()
        if item.is_dir():
            pending += [(f"{address}/{child.name}", child) for child in item.iterdir()]
        elif kind := _PAGE_TYPES.get(PurePath(item.name).suffix):
            replies[address] = Reply(item.read_bytes(), f"{kind}; charset=utf-8")
    # Every script is asked for at once, which saves a slow link a round trip for each import.
    scripts = sorted(address[1:] for address in replies if address.endswith(".js"))
    links = "\n".join(f'<link rel="modulepreload" href="{script}">' for script in scripts)
    index = replies["/index.html"]
    return replies | {
        "/": index._replace(body=index.body.replace(b"<!-- scripts -->", links.encode()))
    }
