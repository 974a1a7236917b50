"""Holding what we read, and what lerobot reads of our output, against what TFDS reads."""

import io

import numpy as np
from PIL import Image

from demoreel import Role
from support.outputs import read_tables
from support.painted import psnr

BACKENDS = ("torchcodec", "pyav")
# TFDS decodes JPEG with a faster, coarser transform.
JPEG_PSNR = 38


def listed(value):
    """Nested lists, with text as bytes, which is how TensorFlow gives it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [listed(item) for item in value]
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value


def assert_same(ours, theirs, where, is_jpeg=False):
    if is_jpeg:
        assert ours.shape == theirs.shape, where
        assert psnr(ours, theirs) > JPEG_PSNR, where
    elif isinstance(theirs, np.ndarray | np.generic) and theirs.dtype != object:
        np.testing.assert_array_equal(ours, theirs, err_msg=where, strict=True)
    else:
        assert listed(ours) == listed(theirs), where


def assert_reads_as_tfds(dataset, episodes):
    assert len(dataset) == len(episodes)
    for number, (ours, theirs) in enumerate(zip(dataset, episodes, strict=True)):
        assert number in dataset.splits[theirs["split"]]
        assert ours.length == len(theirs["steps"])
        assert set(ours) == set(theirs["steps"][0])
        for name, column in ours.items():
            stored = column.image_files()
            is_jpeg = stored is not None and stored[0].startswith(b"\xff\xd8")
            for step, (value, expected) in enumerate(zip(column[:], theirs["steps"], strict=True)):
                assert_same(value, expected[name], f"{number} {name} {step}", is_jpeg)
        assert set(ours.attrs) == set(theirs["attrs"])
        for name, value in ours.attrs.items():
            assert_same(value, theirs["attrs"][name], f"{number} {name}")


def assert_lerobot_sees_tfds(seen, episodes, dataset, report, bgr=()):
    """Every source field must turn up where the report says, with TFDS's values."""
    steps = [step for episode in episodes for step in episode["steps"]]
    counters = [(e, s) for e, episode in enumerate(episodes) for s in range(len(episode["steps"]))]
    assert {placement.field for placement in report.fields} == set(steps[0])
    assert seen["meta"]["episodes"] == len(episodes)
    for backend in BACKENDS:
        rows = seen[backend]
        assert [(row["episode_index"], row["frame_index"]) for row in rows] == counters
        for placement in report.fields:
            field = dataset.schema[placement.field]
            expected = [step[field.name] for step in steps]
            if field.name in bgr:
                expected = [frame[..., ::-1] for frame in expected]
            if placement.kind == "sidecar":
                _assert_kept_beside(report, field, expected)
                continue
            for index, (row, value) in enumerate(zip(rows, expected, strict=True)):
                where = f"{backend} {placement.target} row {index}"
                _assert_value(row[placement.target], value, field, placement, where)


def _assert_value(found, expected, field, placement, where):
    if field.is_text:
        assert found == np.ravel(expected)[0].decode(errors="backslashreplace"), where
    elif placement.kind == "video":
        assert found.shape == expected.shape, where
        assert psnr(found, expected) > 24, where
    elif placement.kind == "images" and field.dtype == np.uint8:
        assert psnr(found.reshape(expected.shape), expected) > JPEG_PSNR, where
    else:
        found = np.ravel(found)[slice(*placement.span or (None,))]
        # lerobot hands out every float as float32, and depth too.
        if found.dtype.kind == "f":
            expected = np.asarray(expected).astype(np.float32)
        assert field.role is not Role.CAMERA
        np.testing.assert_array_equal(found, np.ravel(expected), err_msg=where)


def _assert_kept_beside(report, field, expected):
    assert any(field.name in note.text for note in report.notes)
    kept = read_tables(report.destination / "sidecar/steps")[field.name].to_pylist()
    if field.encoded and field.dtype == np.uint8:
        kept = [np.array(Image.open(io.BytesIO(file))).tolist() for file in kept]
    elif field.encoded:
        assert all(file.startswith(b"\x89PNG") for file in kept)
        return
    assert kept == listed(expected), field.name
