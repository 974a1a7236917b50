"""Write the index page, which needs no network and escapes all of a dataset's text."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from string import Template
from urllib.parse import quote

from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.model.wording import counted
from demoreel.rendering.tasks import CameraVideo, Outcome, Task

INDEX = "index.html"

_CARD_WIDTHS = (260, 420, 520, 640)
"""A card is this many pixels wide, by the number of images in its row."""


def gallery_page(
    dataset: Dataset, fps: float, notes: Sequence[Note], results: Sequence[tuple[Task, Outcome]]
) -> str:
    episodes = [list(group) for _, group in groupby(results, lambda result: result[0].position)]
    rate = f"{fps:g} fps" + ("" if dataset.fps else " (assumed)")
    shown = "" if len(episodes) == len(dataset) else f"{len(episodes):,} of "
    facts = [shown + counted(len(dataset), "episode"), dataset.format, rate, dataset.robot]
    across = sum(
        len(task.cameras) if isinstance(task, CameraVideo) else 3 * task.file.endswith(".mp4")
        for task, _ in episodes[0]
    )
    return Template(_asset("page.html")).substitute(
        name=escape(dataset.name),
        facts=escape(" · ".join(filter(None, facts))),
        notes="".join(f"<li>{escape(str(note))}</li>" for note in notes),
        card_width=_CARD_WIDTHS[min(across or 2, len(_CARD_WIDTHS)) - 1],
        cards="\n".join(_card(dataset, episode) for episode in episodes),
        style=_asset("page.css"),
        script=_asset("page.js"),
    )


def _asset(name: str) -> str:
    return (files("demoreel.rendering") / "gallery_page" / name).read_text("utf-8")


def _card(dataset: Dataset, results: Sequence[tuple[Task, Outcome]]) -> str:
    first_task, first = results[0]
    number = dataset.numbers[first_task.position]
    length = "" if first.length is None else counted(first.length, "step")
    if first.length and dataset.fps:
        length += f" · {first.length / dataset.fps:.1f} s"
    written = [(task, outcome) for task, outcome in results if outcome.written]
    videos = [_video(task, outcome.thumbnail) for task, outcome in written if outcome.thumbnail]
    images = [task for task, outcome in written if not outcome.thumbnail]
    links = "".join(f'<a href="{quote(task.file)}">{escape(task.label)}</a>' for task in images)
    problems = {
        f'<p class="{kind}">{escape(text)}</p>': None
        for _, outcome in results
        for kind, texts in (("damage", outcome.damage), ("warning", outcome.warnings))
        for text in texts
    }
    return (
        f'<article id="episode-{number}" data-number="{number}" data-length="{first.length or 0}" '
        f'data-words="{escape(first.words)}">'
        f'<div class="media">{"".join(videos or map(_image, images))}</div>'
        f'<header><h2>Episode {number}</h2>{links}<span class="length">{length}</span></header>'
        f'<p class="instruction">{escape(first.instruction)}</p>{"".join(problems)}</article>'
    )


def _video(task: Task, thumbnail: str) -> str:
    return (
        f'<figure><video src="{quote(task.file)}" poster="{quote(thumbnail)}" preload="none" '
        f'muted playsinline controls tabindex="0"></video><figcaption>'
        f'<a href="{quote(task.file)}">{escape(task.label)}</a></figcaption></figure>'
    )


def _image(task: Task) -> str:
    file = quote(task.file)
    return f'<figure><a href="{file}"><img src="{file}" alt="" loading="lazy"></a></figure>'
