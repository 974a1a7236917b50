"""Write the scores as one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import combinations
from typing import NamedTuple

import numpy as np

from demoreel.edit.naming import last_level
from demoreel.media.images import encode_jpeg
from demoreel.media.scaled_reading import read_scaled
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.wording import counted
from demoreel.reporting.terminal import printable
from demoreel.scoring.channels import Channels
from demoreel.scoring.images import cameras_of, spaced_steps
from demoreel.scoring.result import ScoreReport
from demoreel.scoring.table import MEASURES

_WORST, _TASKS_SHOWN, _CAMERAS_SHOWN = 12, 50, 4
_SAMPLED_EPISODES, _SAMPLED_STEPS = 200, 40
_BINS, _CELLS, _THUMBNAIL_HEIGHT = 24, 28, 96
_COLOURS = ("#2a6fdb", "#d9730d")
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
table { border-collapse: collapse }
td, th { padding: .25rem .75rem .25rem 0; text-align: left; border-bottom: 1px solid #8884 }
figure { display: inline-block; margin: 0 1.25rem 1rem 0; width: 200px; vertical-align: top }
figcaption, small { font-size: 13px }
.ends { display: flex; justify-content: space-between; width: 200px }
svg { background: #8881; display: block }
img { margin: 0 4px 4px 0; height: 96px }
article { border-top: 1px solid #8884; margin-top: 1rem }
"""


class Scored(NamedTuple):
    dataset: Dataset
    report: ScoreReport


def report_page(scored: Sequence[Scored]) -> str:
    """Return the page for one dataset, or for two with their differences."""
    title = _text(" and ".join(each.dataset.name for each in scored))
    samples = [_sample(each.dataset) for each in scored]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
        "img-src data:; style-src 'unsafe-inline'\">",
        f"<title>Scores of {title}</title><style>{_STYLE}</style><h1>Scores of {title}</h1>",
        *(part for index, each in enumerate(scored) for part in _summary(each, _COLOURS[index])),
        *(part for each in scored for part in _worst(each)),
        "<h2>Distributions</h2>",
        *_distributions([each.report for each in scored]),
        "<h2>Workspace coverage</h2>",
        *_coverage(samples),
        "<h2>Dimensions</h2>",
        _dimensions(scored, samples),
        "<h2>Cameras</h2>",
        _cameras(scored),
        "<h2>Tasks</h2>",
        _tasks(scored),
    ]
    return "\n".join(parts) + "\n"


def _text(value: object) -> str:
    return escape(printable(value))


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _span(edges: Array) -> str:
    return f"{_number(edges[0])} to {_number(edges[-1])}"


def _table(headings: Iterable[object], rows: Iterable[Iterable[str]]) -> str:
    """Return a table of cells that are HTML already."""
    head = "".join(f"<th>{_text(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>" if body else "<p>There are none.</p>"


def _summary(scored: Scored, colour: str) -> Iterator[str]:
    report = scored.report
    codes = Counter(code for e in report.episodes for code in {flag.code for flag in e.flags})
    yield f'<p><span style="color:{colour}">&#9632;</span> <b>{_text(report.name)}</b>: '
    yield f"{len(report.flagged):,} of {counted(len(report.episodes), 'episode')} flagged.</p><ul>"
    yield from (f"<li>{_text(c)}: {counted(n, 'episode')}</li>" for c, n in sorted(codes.items()))
    for finding in report.findings:
        remedy = f" To correct it: <code>{_text(finding.remedy)}</code>" if finding.remedy else ""
        yield f"<li>{_text(finding.text)}.{remedy}</li>"
    yield "</ul>"


def _histogram(series: Sequence[Array]) -> str:
    """Return overlaid histograms, each in shares of its own count."""
    joined = np.concatenate(series)
    if not np.ptp(joined):
        return f"<p>All are {_number(joined[0])}.</p>"
    edges = np.histogram_bin_edges(joined, _BINS)
    shares = [np.histogram(values, edges)[0] / max(1, len(values)) for values in series]
    bars = (
        f'<rect x="{x}" y="{1 - y:.3f}" width=".9" height="{y:.3f}" fill="{colour}" opacity=".7"/>'
        for heights, colour in zip(shares / np.max(shares), _COLOURS, strict=False)
        for x, y in enumerate(heights)
        if y
    )
    svg = f'<svg width="200" height="60" viewBox="0 0 {_BINS} 1" preserveAspectRatio="none">'
    ends = "".join(f"<span>{_number(edge)}</span>" for edge in edges[[0, -1]])
    return f'{svg}{"".join(bars)}</svg><small class="ends">{ends}</small>'


def _distributions(reports: Sequence[ScoreReport]) -> Iterator[str]:
    rows = [
        [{"length": e.length, "score": e.score, **e.measures} for e in r.episodes] for r in reports
    ]
    for name in ("length", "score", *MEASURES):
        series = [np.array([row[name] for row in each if name in row], float) for each in rows]
        if any(map(len, series)):
            yield f"<figure><figcaption>{name}</figcaption>{_histogram(series)}</figure>"


class _Sample(NamedTuple):
    values: dict[str, Array]
    """Each dimension has its values at evenly spaced steps of evenly spaced episodes."""
    planes: list[tuple[str, str]]
    """Coverage is drawn for these pairs: a tool's positions, or else the first joints."""


def _sample(dataset: Dataset) -> _Sample:
    channels = Channels(dataset)
    blocks = [np.zeros((0, len(channels.all)))]
    for position in dataset.spread(_SAMPLED_EPISODES):
        try:
            if (episode := dataset[position]).length:
                values = channels.read(episode)[spaced_steps(episode.length, _SAMPLED_STEPS)]
                blocks.append(values[np.isfinite(values).all(axis=1)])
        except DamagedDataError:
            continue
    # Without the field's name, a dimension pairs with itself in another format.
    names = list(map(str, channels.all))
    if len(set(names)) < len(names):
        names = [f"{name} ({column})" for column, name in enumerate(names)]
    arm = np.flatnonzero(channels.is_pose).tolist()
    columns = [column for column in arm if channels.all[column].group.kind == "position"]
    triples = [columns[at : at + 3] for at in range(0, len(columns), 3)] or [arm[:3]]
    planes = [(names[a], names[b]) for three in triples for a, b in combinations(three, 2)]
    return _Sample(dict(zip(names, np.concatenate(blocks).T, strict=True)), planes)


def _coverage(samples: Sequence[_Sample]) -> Iterator[str]:
    for plane in dict.fromkeys(plane for sample in samples for plane in sample.planes):
        points = {
            colour: np.array([sample.values[name] for name in plane]).T
            for sample, colour in zip(samples, _COLOURS, strict=False)
            if sample.values.keys() >= set(plane) and len(sample.values[plane[0]])
        }
        if not points:
            continue
        xs, ys = (np.histogram_bin_edges(v, _CELLS) for v in np.concatenate([*points.values()]).T)
        yield f'<figure><svg width="200" height="200" viewBox="0 0 {_CELLS} {_CELLS}">'
        for colour, values in points.items():
            counts = np.log1p(np.histogram2d(values[:, 0], values[:, 1], (xs, ys))[0])
            yield "".join(
                f'<rect x="{x}" y="{_CELLS - 1 - y}" width="1" height="1" fill="{colour}" '
                f'opacity="{0.8 * counts[x, y] / counts.max():.2f}"/>'
                for x, y in np.argwhere(counts)
            )
        yield f"</svg><figcaption>Across: {_text(plane[0])}, {_span(xs)}.<br>"
        yield f"Up: {_text(plane[1])}, {_span(ys)}.</figcaption></figure>"


def _dimensions(scored: Sequence[Scored], samples: Sequence[_Sample]) -> str:
    rows = []
    for name in dict.fromkeys(name for sample in samples for name in sample.values):
        series = [sample.values.get(name, np.zeros(0)) for sample in samples]
        cells = [f"{v.mean():.4g} &plusmn; {v.std():.3g}" if len(v) else "absent" for v in series]
        if len(series) == 2 and all(map(len, series)):
            spread = max(float(np.sqrt(np.mean([values.var() for values in series]))), 1e-12)
            cells.append(f"{(series[1].mean() - series[0].mean()) / spread:+.2f}")
        elif len(series) == 2:
            cells.append("")
        rows.append([_text(name), _histogram(series) if any(map(len, series)) else "", *cells])
    shift = ["Difference, in deviations"] if scored[1:] else []
    return _table(["Dimension", "Values", *(each.dataset.name for each in scored), *shift], rows)


def _frames(dataset: Dataset, position: int, camera: str, steps: Sequence[int]) -> list[Array]:
    """Return thumbnails, or none if the episode lacks the camera or is corrupt."""
    height, width, colours = dataset.schema[camera].known_shape
    size = (_THUMBNAIL_HEIGHT, max(1, width * _THUMBNAIL_HEIGHT // height))
    try:
        episode = dataset[position]
        if camera not in episode or not episode.length or colours != 3:
            return []
        return [np.array(image) for image in read_scaled(episode[camera], steps, size)]
    except DamagedDataError:
        return []


def _image(pixels: Array, label: str) -> str:
    data = base64.b64encode(encode_jpeg(np.ascontiguousarray(pixels), 75)).decode()
    return f'<img alt="{_text(label)}" title="{_text(label)}" src="data:image/jpeg;base64,{data}">'


def _camera_names(dataset: Dataset) -> dict[str, str]:
    """Return the cameras by their short names, if those differ, so that formats pair up."""
    cameras = cameras_of(dataset.schema)
    short = {last_level(camera): camera.name for camera in cameras}
    return short if len(short) == len(cameras) else {c.name: c.name for c in cameras}


def _cameras(scored: Sequence[Scored]) -> str:
    names = [_camera_names(each.dataset) for each in scored]
    rows = []
    for name in dict.fromkeys(name for own in names for name in own):
        cells = [_text(name)]
        for (dataset, report), own in zip(scored, names, strict=True):
            positions = dataset.spread(16) if name in own and report.images else []
            frames = [frame for p in positions for frame in _frames(dataset, p, own[name], [0])]
            if not frames:
                cells.append("not read" if name in own else "absent")
                continue
            mean, (height, width, _) = (
                np.mean(frames, axis=0),
                dataset.schema[own[name]].known_shape,
            )
            colour = ", ".join(f"{level:.0f}" for level in mean.mean(axis=(0, 1)))
            image = _image(mean.astype(np.uint8), "The mean first frame")
            cells.append(f"{image}<br><small>{height}x{width}, mean RGB {colour}</small>")
        rows.append(cells)
    return _table(["Camera", *(each.dataset.name for each in scored)], rows)


def _tasks(scored: Sequence[Scored]) -> str:
    counts = [Counter(episode.task for episode in each.report.episodes) for each in scored]
    flagged = [Counter(episode.task for episode in each.report.flagged) for each in scored]
    total = sum(counts, Counter())
    rows = [
        [
            _text(task or "(no instruction)"),
            *(f"{c[task]:,} ({f[task]:,} flagged)" for c, f in zip(counts, flagged, strict=True)),
        ]
        for task, _ in total.most_common(_TASKS_SHOWN)
    ]
    more = f"<p>There are {len(total) - len(rows):,} more.</p>" if len(total) > len(rows) else ""
    return _table(["Task", *(each.dataset.name for each in scored)], rows) + more


def _worst(scored: Scored) -> Iterator[str]:
    dataset, report = scored
    cameras = [camera.name for camera in cameras_of(dataset.schema)] if report.images else []
    yield f"<h2>The worst episodes of {_text(report.name)}</h2>"
    for position, score in sorted(enumerate(report.episodes), key=lambda p: -p[1].rank)[:_WORST]:
        yield f"<article><h3>Episode {score.episode}, with a score of {score.score:.2f}</h3>"
        yield f"<p>{_text(score.task)} ({counted(score.length, 'step')})</p><ul>"
        for flag in score.flags:
            steps = f"steps {flag.steps[0]} to {flag.steps[1]}"
            yield f"<li><b>{_text(flag.code)}</b>: {_text(flag.reason)} ({steps})</li>"
        yield "</ul>" if score.flags else "<li>It has no flag.</li></ul>"
        start, stop = score.flags[0].steps if score.flags else (0, score.length)
        shown = (start + spaced_steps(max(1, stop - start), 4)).tolist()
        for camera in cameras[:_CAMERAS_SHOWN]:
            frames = zip(shown, _frames(dataset, position, camera, shown), strict=False)
            yield f"<div>{''.join(_image(f, f'{camera}, step {step}') for step, f in frames)}</div>"
        yield "</article>"
