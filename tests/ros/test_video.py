import av
import pytest

import demoreel
from support.outputs import notes_of
from support.painted import paint, read_paint
from support.ros_logs import h264, joints, video


def stream(topic, steps, camera=0, **options):
    packets = h264([paint(0, k, camera, 48, 48) for k in steps], **options)
    return [video(topic, 40 * k, data) for k, data in zip(steps, packets, strict=True)]


def shown(column):
    return [read_paint(frame)[1] for frame in column]


def packet_sizes(output, key):
    (path,) = output.root.glob(f"videos/{key}/*/*.mp4")
    with av.open(str(path)) as container:
        return [packet.size for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("container", ["mcap-zstd", "protobuf"])
def test_cameras_of_100_and_97_frames_are_paired_by_time(opened, convert, container):
    fewer = [k for k in range(100) if k not in (50, 51, 52)]
    messages = [*stream("/a", range(100), keyframe_interval=2), *stream("/b", fewer, 1)]
    messages += [joints("/arm", 40 * k, {"j": k}) for k in range(100)]
    dataset = opened(messages, container=container)
    assert dataset.schema["a"].video
    assert dataset[0]["b"].stored().packets() is None
    copied = [len(packet.data) for packet in dataset[0]["a"].stored().packets().read()]
    output = convert(dataset)
    assert packet_sizes(output, "observation.images.a") == copied
    assert output.values("observation.state").tolist() == list(range(100))
    assert output.painted("observation.images.a") == [(0, k, 0) for k in range(100)]
    held = [49 if 50 <= k <= 52 else k for k in range(100)]
    assert output.painted("observation.images.b") == [(0, k, 1) for k in held]
    assert "1 gap, the longest 160 ms; 3 repeated frames" in notes_of(output.report, "warning")


def test_frames_whose_references_were_lost_are_not_shown(opened):
    messages = stream("/a", range(40))
    episode = opened([m for k, m in enumerate(messages) if k > 2 and k != 24])[0]
    assert shown(episode["a"]) == [*range(10, 24), *[23] * 6, *range(30, 40)]
    assert any("12 frames left out" in note.text for note in episode.notes)


def test_parameter_sets_that_come_once_serve_every_keyframe(opened):
    messages = stream("/a", range(30))
    later = messages[10].fields["data"]
    header = later[: later.index(b"\0\0\1\x65")]
    bare = [video("/a", m.ms, m.fields["data"].removeprefix(header)) for m in messages]
    column = opened([video("/a", 0, header), *bare])[0]["a"]
    assert shown(column[[25, 3, 14]]) == [25, 3, 14]


def test_a_stream_whose_parameters_change_is_decoded_and_not_copied(opened):
    column = opened([*stream("/a", range(10)), *stream("/a", range(10, 20), cabac=0)])[0]["a"]
    assert shown(column[[15, 3, 19]]) + shown(column[:]) == [15, 3, 19, *range(20)]
    assert column.stored().packets() is None


def test_b_frames_are_refused(opened):
    with pytest.raises(demoreel.DamagedDataError, match="B-frames"):
        opened(stream("/a", range(20), bframes=2, **{"b-adapt": 0}))[0]["a"]
