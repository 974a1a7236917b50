"""Every reader into every writer, and back. The comparisons are plain NumPy and painted frames."""

import pickle

import numpy as np
import pytest

import demoreel
from conformance.sources import SOURCES
from demoreel import Role
from demoreel.formats.registry import FORMATS as READERS
from demoreel.formats.registry import TARGETS, find_format, own_target
from demoreel.sidecar.source import source_origins
from support.painted import read_paint

FORMATS = [target.name for target in TARGETS if target.public]
WRITABLE = [name for name, source in SOURCES.items() if source.writable]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    built = {}

    def opened(name):
        if name not in built:
            built[name] = SOURCES[name].open(tmp_path_factory.mktemp(name))
        return built[name]

    return opened


@pytest.fixture(scope="module")
def converted(opened, tmp_path_factory):
    reports = {}

    def converted(name, format):
        if (name, format) not in reports:
            out = tmp_path_factory.mktemp("converted") / "out"
            reports[name, format] = demoreel.write(opened(name), out, format, workers=1)
        return reports[name, format]

    return converted


def plain(value):
    """Nested lists with dtypes, in which NaN equals itself."""
    if isinstance(value, demoreel.Column):
        value = value[:]
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | np.ndarray) else value


def assert_same_images(found, expected, upside_down):
    turn = slice(None, None, -1 if upside_down else 1)
    assert [read_paint(f[turn]) for f in found] == [read_paint(f[turn]) for f in expected]


def paired(source, output):
    """RLDS is stored by split, so its episodes are found through the sidecar."""
    origins = source_origins(output)
    by_number = {episode.origin.episode: episode for episode in source}
    assert sorted(origin.episode for origin in origins) == sorted(by_number)
    return [(by_number[o.episode], written) for o, written in zip(origins, output, strict=True)]


def split_contents(dataset):
    """Episodes are known by their length, which no two of a source share."""
    return {name: {dataset[p].length for p in members} for name, members in dataset.splits.items()}


def test_the_suite_covers_every_reader_and_writer(opened):
    assert {find_format(opened(name).path).title for name in SOURCES} == {f.title for f in READERS}
    assert {own_target(opened(name)) for name in WRITABLE} == set(FORMATS)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", SOURCES)
def test_every_field_arrives_where_the_report_says(opened, converted, name, format):
    source, report = opened(name), converted(name, format)
    output = pickle.loads(pickle.dumps(demoreel.open(report.destination)))
    assert own_target(output) == format
    assert output.fps == source.fps
    assert source.robot in (None, output.robot)
    assert split_contents(output).items() >= split_contents(source).items()
    assert {placement.field for placement in report.fields} == set(source.schema)
    for original, written in paired(source, output):
        assert written.length == original.length
        assert plain(dict(written.attrs)) == plain(dict(original.attrs))
        for field in (source.schema[field_name] for field_name in original):
            places = [placement for placement in report.fields if placement.field == field.name]
            columns = [written[placement.target] for placement in places]
            if field.role is Role.CAMERA:
                assert columns[0].field.role is Role.CAMERA
                assert_same_images(columns[0], original[field.name], SOURCES[name].upside_down)
            elif field.varies:
                assert plain(columns[0]) == plain(original[field.name])
            else:
                expected = np.reshape(original[field.name][:], (original.length, -1)).tolist()
                found = [
                    column[:].reshape(written.length, -1)[:, slice(*place.span or (None,))].tolist()
                    for column, place in zip(columns, places, strict=True)
                ]
                assert expected in found, field.name
    assert demoreel.diff(source, output, workers=1).same


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", WRITABLE)
def test_there_and_back(opened, converted, tmp_path, name, format):
    source = opened(name)
    there = demoreel.open(converted(name, format).destination)
    report = demoreel.write(there, tmp_path / "back", own_target(source), workers=1, verify=True)
    back = demoreel.open(report.destination)

    def described(dataset):
        fields = dataset.schema.values()
        return {f.name: (f.dtype, f.shape, f.role, f.dimension_names) for f in fields}

    assert described(back) == described(source)
    assert back.fps == source.fps
    assert source.robot in (None, back.robot)
    assert split_contents(back) == split_contents(source)
    assert {n: p.read_bytes() for n, p in back.side_files.items()} == {
        n: p.read_bytes() for n, p in source.side_files.items()
    }
    originals = {episode.length: episode for episode in source}
    assert len(back) == len(originals)
    for episode in back:
        original = originals[episode.length]
        assert set(episode) == set(original)
        assert plain(dict(episode.attrs)) == plain(dict(original.attrs))
        assert plain(dict(episode.final)) == plain(dict(original.final))
        for field_name, column in episode.items():
            if column.field.role is Role.CAMERA:
                assert_same_images(column, original[field_name], SOURCES[name].upside_down)
            else:
                assert plain(column) == plain(original[field_name]), field_name
