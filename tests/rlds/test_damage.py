"""Damage is named by file and episode, and `skip_bad` loses nothing else."""

import io
import json
import os
import zlib

import numpy as np
import pytest
from PIL import Image

import demoreel
import rlds_by_hand as rlds
from demoreel import DamagedDataError, DemoreelError
from demoreel.formats.rlds import source
from support import sources
from support.commands import assert_no_dataset
from support.outputs import expected_paint, notes_of
from support.painted import encode, paint, read_paint

LENGTHS = [2, 3, 1, 4, 2]
SHARDS = {"train": [LENGTHS[:3]], "val": [LENGTHS[3:]]}
IMAGE, PNG = "steps/observation/image", "steps/observation/wrist_image"


def cut(record, extra):
    return lambda shard: os.truncate(shard, sources.record_starts(shard)[record] + extra)


def flip(record, extra):
    return lambda shard: sources.flip_byte(shard, sources.record_starts(shard)[record] + extra)


def wipe_header(shard):
    with shard.open("r+b") as file:
        file.seek(sources.record_starts(shard)[1])
        file.write(bytes(40))


FILE_DAMAGE = {
    "missing": (lambda shard: shard.unlink(), [0, 1, 2], "is missing"),
    "empty": (cut(0, 0), [0, 1, 2], "holds 0 records where dataset_info.json lists 3"),
    "cut at a boundary": (cut(2, 0), [2], "holds 2 records where dataset_info.json lists 3"),
    "cut in a header": (cut(1, 5), [1, 2], "cut short"),
    "cut in a payload": (cut(1, 500), [1, 2], "cut short"),
    "cut in the last checksum": (cut(3, -1), [2], "cut short"),
    "flipped length": (flip(1, 1), [1], "header fails its checksum"),
    "flipped length checksum": (flip(1, 9), [1], "header fails its checksum"),
    "flipped payload": (flip(1, 900), [1], "fails its checksum"),
    "flipped payload checksum": (flip(2, -2), [1], "fails its checksum"),
    "wiped header": (wipe_header, [1, 2], "header of record 1"),
    "pointer": (
        lambda shard: shard.write_text("version of a pointer file\n"),
        [0, 1, 2],
        "Git LFS",
    ),
}


def replace_step(key, change):
    def damage(record):
        record[key][1] = change(record[key][1])

    return damage


def flip_middle(data):
    return data[:80] + bytes([data[80] ^ 1]) + data[81:]


RECORD_DAMAGE = {
    "no image": (replace_step(IMAGE, lambda _: b"junk"), "observation/image, step 1"),
    "empty image": (replace_step(IMAGE, lambda _: b""), "observation/image, step 1"),
    "cut JPEG": (replace_step(IMAGE, lambda data: data[:-120]), "observation/image, step 1"),
    "cut and closed JPEG": (replace_step(IMAGE, lambda d: d[:-120] + b"\xff\xd9"), "image, step 1"),
    "cut PNG": (replace_step(PNG, lambda data: data[:-40]), "wrist_image, step 1"),
    "flipped PNG": (replace_step(PNG, flip_middle), "wrist_image, step 1"),
    "wrong size": (
        replace_step(IMAGE, lambda _: encode(paint(1, 1, 0, 48, 40))),
        "48x40, not 40x40",
    ),
    "too few frames": (lambda record: record[IMAGE].pop(), "observation/image: .* 2 values"),
    "too few numbers": (lambda r: r.update({"steps/action": np.ones(8)}), "action: .* 8 values"),
    "wrong type": (lambda r: r.update({"steps/action": np.ones(9, int)}), "integers under"),
    "absent field": (lambda record: record.pop("steps/reward"), "has no steps/reward"),
    "absent attribute": (lambda record: record.pop("episode_metadata/file_path"), "file_path"),
}


def assert_refused_then_skipped(folder, convert, lost, message, images=False):
    with pytest.raises(DamagedDataError, match=message) as caught:
        convert(folder, images=images)
    assert f"toy-train.tfrecord-00000-of-00001, episode {lost[0]}" in str(caught.value)
    assert "skip_bad=True" in str(caught.value)
    assert_no_dataset(folder.parents[1] / "out")

    output = convert(folder, skip_bad=True, images=images)
    kept = {number: length for number, length in enumerate(LENGTHS) if number not in lost}
    assert [episode.episode for episode in output.report.skipped] == lost
    assert [episode["episode"] for episode in output.sidecar["skipped"]] == lost
    assert [row["source_episode"] for row in output.sidecar_episodes()] == list(kept)
    assert [tuple(row) for row in output.values("observation.state")] == [
        place[:2] for place in expected_paint(kept)
    ]
    assert output.values("index").tolist() == list(range(sum(kept.values())))
    assert output.info["splits"]["val"] == f"{len(kept) - 2}:{len(kept)}"
    assert output.stats["observation.state"]["mean"][0] == pytest.approx(
        np.average(list(kept), weights=list(kept.values()))
    )
    if not images:
        assert output.painted("observation.images.image") == expected_paint(kept, 0)
        assert output.painted("observation.images.wrist_image") == expected_paint(kept, 1)


@pytest.mark.parametrize("kind", FILE_DAMAGE)
def test_a_damaged_shard(tmp_path, convert, kind):
    damage, lost, message = FILE_DAMAGE[kind]
    folder = sources.toy(tmp_path, SHARDS)
    damage(sources.shards(folder)[0])
    assert demoreel.info(folder)["damage"]
    assert_refused_then_skipped(folder, convert, lost, message)


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("kind", RECORD_DAMAGE)
def test_a_sound_record_with_bad_content(tmp_path, convert, kind, images):
    damage, message = RECORD_DAMAGE[kind]
    folder = sources.toy(tmp_path, SHARDS, change=lambda number, r: number == 1 and damage(r))
    assert_refused_then_skipped(folder, convert, [1], message, images)


def test_no_cut_and_no_flipped_byte_goes_unnoticed(tmp_path):
    episodes = [{"reward": np.arange(2.0)}] * 2
    folder = sources.custom(tmp_path, {"reward": rlds.tensor("float32")}, *episodes)
    shard = sources.shards(folder)[0]
    sound = shard.read_bytes()
    cuts = [sound[:end] for end in range(len(sound))]
    flips = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(len(sound))]
    for moment, data in enumerate(cuts + flips):
        shard.write_bytes(data)
        os.utime(shard, (moment, moment))
        with pytest.raises(DamagedDataError):
            list(demoreel.open(folder))


def test_a_large_split_is_checked_by_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_ALWAYS_SCANNED_EPISODES", 0)
    folder = sources.toy(tmp_path, SHARDS)
    cut(2, 0)(sources.shards(folder)[0])
    with pytest.raises(DamagedDataError, match="episode 2"):
        demoreel.write(demoreel.open(folder, fps=10), tmp_path / "out", dry_run=True)


def test_records_that_the_metadata_does_not_count_are_not_dropped_in_silence(tmp_path, convert):
    folder = sources.toy(tmp_path, SHARDS)
    info = json.loads((folder / "dataset_info.json").read_text())
    info["splits"][0]["shardLengths"] = ["2"]
    (folder / "dataset_info.json").write_text(json.dumps(info))
    with pytest.raises(DamagedDataError, match="goes on after the 2 records"):
        convert(folder)
    assert "goes on after" in notes_of(convert(folder, skip_bad=True).report, "warning")


def test_only_the_shards_of_chosen_episodes_need_be_there(tmp_path, convert):
    folder = sources.toy(tmp_path, SHARDS)
    sources.shards(folder)[0].unlink()
    output = convert(demoreel.edit.select(demoreel.open(folder, fps=10), split="val"))
    assert output.painted("observation.images.image") == expected_paint({3: 4, 4: 2})


def test_skipping_everything_is_an_error(tmp_path, convert):
    folder = sources.toy(tmp_path, SHARDS)
    for shard in sources.shards(folder):
        shard.unlink()
    with pytest.raises(DemoreelError, match="no episode is usable"):
        convert(folder, skip_bad=True)
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


@pytest.mark.parametrize(
    "data",
    [
        b"not zlib",
        zlib.compress(bytes(8))[:-3],
        zlib.compress(bytes(4)),
        zlib.compress(bytes(10**7)),
    ],
    ids=["junk", "cut", "short", "huge"],
)
def test_bad_zlib_data(tmp_path, data):
    feature = {"x": rlds.tensor("float32", 2, encoding="zlib")}
    column = demoreel.open(
        sources.custom(tmp_path, feature, {"x": [zlib.compress(bytes(8)), data]})
    )[0]["x"]
    assert column[0].tolist() == [0, 0]
    with pytest.raises(DamagedDataError, match="field x, step 1"):
        column[1]


def save(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def rotated_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 3
    return save(image, "JPEG", quality=95, exif=exif)


ORDINARY_IMAGES = {
    "padded": lambda image: save(image, "JPEG", quality=95) + bytes(99),
    "stray bytes": lambda image: save(image, "JPEG", quality=95)[:-2] + b"abcdefghijkl\xff\xd9",
    "no end marker": lambda image: save(image, "JPEG", quality=95)[:-2],
    "progressive": lambda image: save(image, "JPEG", quality=95, progressive=True),
    "4:4:4": lambda image: save(image, "JPEG", quality=95, subsampling=0),
    "4:2:2": lambda image: save(image, "JPEG", quality=95, subsampling=1),
    "EXIF rotation": rotated_by_exif,
    "PNG": lambda image: save(image, "PNG"),
    "palette": lambda image: save(image.quantize(), "PNG"),
    "alpha": lambda image: save(image.convert("RGBA"), "PNG"),
    "BMP": lambda image: save(image, "BMP"),
}


@pytest.mark.parametrize("images", [False, True])
def test_unusual_but_sound_images_are_not_damage(tmp_path, convert, images):
    files = [
        make(Image.fromarray(paint(0, step))) for step, make in enumerate(ORDINARY_IMAGES.values())
    ]
    files += [save(Image.new("L", (40, 40), 200), format) for format in ("JPEG", "PNG")]
    camera = {"observation/image": rlds.image(40, 40, 3)}
    output = convert(sources.custom(tmp_path, camera, {"observation/image": files}), images=images)
    frames = (output.images if images else output.frames)("observation.images.image")
    assert list(map(read_paint, frames[:-2])) == expected_paint([len(ORDINARY_IMAGES)])
    np.testing.assert_allclose(frames[-2:], np.full((2, 40, 40, 3), 200), atol=3)
    if images:
        assert not any(b"Exif" in file for file in output.image_files("observation.images.image"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF"])
def test_any_spoiled_image_decodes_or_is_called_damaged(tmp_path, format):
    rng, sound = np.random.default_rng(0), save(Image.fromarray(paint(0, 0)), format)
    files = [sound[:end] for end in range(0, min(len(sound), 900), 3)]
    for at in range(min(len(sound), 700)):
        files.append(sound[:at] + rng.bytes(1) + sound[at + 1 :])
    camera = {"observation/image": rlds.image(40, 40, 3)}
    folder = sources.custom(tmp_path, camera, {"observation/image": files})
    column, refused = demoreel.open(folder)[0]["observation/image"], 0
    for step in range(len(column)):
        try:
            assert column[step].shape == (40, 40, 3)
        except DamagedDataError:
            refused += 1
    assert refused > 50
