"""Between LeRobot datasets, packets are copied wherever that gives the same frames."""

import json

import av
import numpy as np
import pytest

import demoreel
from support.lerobot_files import TOP, write_lerobot
from support.outputs import decode, expected_paint, notes_of


def packets(root):
    found = []
    for path in sorted(root.rglob("*.mp4")):
        with av.open(str(path)) as container:
            found += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return found


def pixels(root):
    return [frame for path in sorted(root.rglob("*.mp4")) for frame in decode(path)[1]]


@pytest.mark.parametrize("encoding", ["h264", "h264-b-frames", "hevc-open-gop", "av1-long"])
@pytest.mark.parametrize("version", ["v2.1", "v2.0"])
def test_to_v3_and_back_copies_every_packet(tmp_path, convert, version, encoding):
    # x265 gives a clip that is shorter than its delay an arbitrary decoding time.
    lengths = (13, 4 if "hevc" in encoding else 1, 7)
    source = write_lerobot(tmp_path / "in", version, lengths, encoding=encoding, size=(80, 80))
    output = convert(source)
    assert output.painted(TOP) == expected_paint(lengths)
    assert "re-encoded" not in notes_of(output.report)
    assert output.info["features"][TOP]["info"]["video.codec"] == encoding.partition("-")[0]
    assert output.info["features"][TOP]["names"] == ["height", "width", "channels"]
    assert np.shape(output.stats[TOP]["std"]) == (3, 1, 1)
    demoreel.write(demoreel.open(output.root), tmp_path / "back", "lerobot-v2.1", workers=1)
    for root in (output.root, tmp_path / "back"):
        assert packets(root) == packets(source)
        np.testing.assert_array_equal(pixels(root), pixels(source))
    lines = (tmp_path / "back/meta/episodes_stats.jsonl").read_text().splitlines()
    assert json.loads(lines[2])["stats"]["action"]["max"] == [2.75, 3.75, 4.75]


def test_only_the_episode_that_misses_a_keyframe_is_encoded(tmp_path, convert):
    source = write_lerobot(tmp_path / "in", lengths=(3, 5, 4), per_file=3)
    output = convert(source)
    assert output.painted(TOP) == expected_paint((3, 5, 4))
    before, after = packets(source), packets(output.root)
    assert (after[:3], after[8:]) == (before[:3], before[8:])
    assert notes_of(output.report).count("not copied but re-encoded with loss") == 1
    assert "in 1 episode of the source: 1" in notes_of(output.report)


def test_streams_of_two_codecs_end_in_one(tmp_path, convert):
    sources = [
        write_lerobot(tmp_path / encoding, lengths=(4, 2), encoding=encoding, size=(80, 80))
        for encoding in ("h264", "mpeg4", "av1", "h264-b-frames")
    ]
    output = convert(demoreel.open(sources))
    assert output.painted(TOP) == expected_paint((4, 2)) * 4
    assert packets(output.root)[:6] == packets(sources[0])
    for path in output.root.rglob("*.mp4"):
        with av.open(str(path)) as container:
            assert container.streams.video[0].codec_context.name == "h264"


@pytest.mark.parametrize(
    ("options", "copied"),
    [({"codec": "h264"}, True), ({"codec": "hevc"}, False), ({"quality": "high"}, False)],
)
def test_a_codec_or_quality_that_is_asked_for_is_used(tmp_path, convert, options, copied):
    source = write_lerobot(tmp_path / "in", lengths=(4,))
    output = convert(source, **options)
    assert (packets(output.root) == packets(source)) == copied
    assert output.painted(TOP) == expected_paint((4,))


def test_a_declared_rate_moves_the_copied_frames_with_the_rows(tmp_path, convert):
    source = write_lerobot(tmp_path / "in")
    output = convert(source, fps=29.97)
    assert output.painted(TOP) == expected_paint((6, 4, 8, 6))
    assert packets(output.root) == packets(source)


def test_image_columns_stay_image_columns(tmp_path, convert):
    source = write_lerobot(tmp_path / "in", "v2.1", images=True)
    stored = [file for episode in demoreel.open(source) for file in episode[TOP].image_files()]
    assert convert(source).image_files(TOP) == stored
