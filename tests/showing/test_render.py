"""One video for each episode and camera, the gallery, and the command."""

import errno
import os
import re
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
import rlds_by_hand as rlds
from demoreel import DemoreelError, UsageError, edit
from demoreel.cli.main import commands
from demoreel.model.schema import Schema
from demoreel.rendering import tasks
from demoreel.rendering.cameras import camera_labels
from support import sources
from support.commands import succeeds
from support.hdf5_files import write_aloha
from support.memory import in_memory, numbered, numbered_episode
from support.outputs import decode, digests, expected_paint
from support.painted import encode, paint, psnr, read_paint
from support.videos import painted_frames, write_video


def painted(path):
    return [read_paint(frame) for frame in decode(path)[1]]


def videos(folder):
    return sorted(path.name for path in folder.glob("*.mp4"))


def command(*arguments):
    return CliRunner().invoke(commands, ["render", *map(str, arguments), "--workers", "1"])


def packets(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def test_each_camera_has_its_own_episodes_frames_at_the_rate(render):
    out = render(edit.select(numbered((5, 3, 4, 6), fps=25.0), episodes="1,3"))
    assert videos(out) == [f"episode_{e}_{c}.mp4" for e in (1, 3) for c in ("top", "wrist")]
    for episode, length in ((1, 3), (3, 6)):
        for camera, name in enumerate(("top", "wrist")):
            path = out / f"episode_{episode}_{name}.mp4"
            assert painted(path) == expected_paint({episode: length}, camera)
            assert decode(path)[0] == pytest.approx(np.arange(length) / 25)


@pytest.mark.parametrize("size", [(41, 55), (240, 320)])
def test_a_lone_camera_is_plain_h264_of_even_size_that_streams(render, size):
    path = render(numbered([3], size, cameras=["top"])) / "episode_0.mp4"
    with av.open(str(path)) as container:
        stream = container.streams.video[0].codec_context
        assert (stream.name, stream.pix_fmt) == ("h264", "yuv420p")
        assert (stream.height, stream.width) == tuple(side + side % 2 for side in size)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert painted(path) == expected_paint([3])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["obs/left/rgb", "obs/right/rgb", "obs/top"], ["left_rgb", "right_rgb", "top"]),
        (
            ["observation.images.top", "extra.images.top"],
            ["observation_images_top", "extra_images_top"],
        ),
        (["a/top", "top"], ["a_top", "top"]),
        (["Top", "top", "top_1"], ["Top_2", "top_3", "top_1"]),
        (["a b", "../a:b", "\udcff"], ["a_b_1", "a_b_2", "_"]),
    ],
)
def test_labels_are_lengthened_until_they_differ(names, labels):
    camera = numbered([1]).schema["observation/top"]
    schema = Schema(replace(camera, name=name) for name in names)
    assert list(camera_labels(schema).values()) == labels


def test_the_final_observation_ends_its_own_episode_the_last_one_too(render):
    lengths, names = (3, 2), ("top", "wrist")
    finals = [
        {f"observation/{name}": paint(episode, length, at) for at, name in enumerate(names)}
        for episode, length in enumerate(lengths)
    ]
    out = render(numbered(lengths, finals=finals))
    for episode, length in enumerate(lengths):
        for camera, name in enumerate(names):
            found = painted(out / f"episode_{episode}_{name}.mp4")
            assert found == expected_paint({episode: length + 1}, camera)


def test_aloha_files_come_out_in_their_true_colours(tmp_path, render):
    out = render(write_aloha(tmp_path / "aloha", [3], size=(80, 80)))
    assert painted(out / "episode_0_cam_high.mp4") == expected_paint([3])


def test_frames_that_vary_in_size_are_fitted_to_the_first(tmp_path, render):
    files = [encode(paint(0, step, 0, side, side)) for step, side in enumerate((60, 40, 90))]
    steps = {"observation/image": rlds.image(None, None, 3)}
    out = render(sources.custom(tmp_path, steps, {"observation/image": files}))
    assert painted(out / "episode_0.mp4") == expected_paint([3])


@pytest.mark.parametrize(
    ("encoding", "copied"), [("h264", True), ("h264-b-frames", True), ("mpeg4", False)]
)
def test_only_packets_that_browsers_play_are_copied(tmp_path, render, encoding, copied):
    demoreel.write(numbered([14], (80, 80), ["top"]), tmp_path / "source", workers=1)
    (video,) = (tmp_path / "source").rglob("*.mp4")
    write_video(video, painted_frames(0, 14), encoding)
    path = render(tmp_path / "source") / "episode_0.mp4"
    assert (packets(path) == packets(video)) == copied
    assert painted(path) == expected_paint([14])
    assert decode(path)[0] == pytest.approx(np.arange(14) / 10)


def test_lossless_h264_is_encoded_again_as_browsers_cannot_play_it(tmp_path, render):
    source = tmp_path / "source"
    demoreel.write(numbered([3], cameras=["top"]), source, quality="lossless", workers=1)
    path = render(source) / "episode_0.mp4"
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"
    assert painted(path) == expected_paint([3])


@pytest.mark.parametrize(("dtype", "missing"), [(np.uint16, 0), (np.float32, np.nan)])
def test_depth_has_one_colour_scale_for_the_episode_and_black_gaps(render, dtype, missing):
    depth = np.full((2, 40, 60), 3000, dtype)
    depth[:, :, :20] = missing
    depth[0, :, 20:40] = 500
    out = render(in_memory([{"observation/depth": depth}]))
    first, second = (f[20, [10, 30, 50]] for f in decode(out / "episode_0.mp4")[1])
    black, yellow, blue = (0, 0, 0), (253, 240, 130), (40, 40, 125)
    np.testing.assert_allclose(first, [black, yellow, blue], atol=8)
    np.testing.assert_allclose(second, [black, blue, blue], atol=8)


def test_it_stops_at_fifty_and_says_so_and_assumes_a_rate(render, caplog):
    caplog.set_level("INFO", "demoreel")
    out = render(numbered([2] * 52, cameras=["top"], fps=None))
    assert set(videos(out)) == {f"episode_{number}.mp4" for number in range(50)}
    said = caplog.text
    assert "only the first 50 of 52 episodes" in said
    assert "assumption: the fps is not known, so videos play at 10 fps" in said
    assert decode(out / "episode_49.mp4")[0] == pytest.approx([0, 0.1])


def test_naming_episodes_or_all_lifts_the_limit(tmp_path):
    source = sources.toy(tmp_path, {"train": [[1] * 52]})
    for options, count in ([], 50), (["--limit", "all"], 52), (["--episodes", "1-51"], 51):
        result = command(source, tmp_path / "out", "--dry-run", *options)
        assert len(result.stdout.splitlines()) == 2 * count + 1
    assert not (tmp_path / "out").exists()
    for bad in ("0", "some"):
        assert command(source, tmp_path / "out", "--limit", bad).exit_code == 2


def test_twelve_episodes_or_a_range_at_once_with_an_index(tmp_path, render):
    lengths = list(range(2, 14))
    page = (render(numbered(lengths, cameras=["top"])) / "index.html").read_text()
    assert re.findall(r"Episode (\d+)<.*?>(\d+) steps.*?>task (\d)<", page) == [
        (str(number), str(length), str(number % 3)) for number, length in enumerate(lengths)
    ]
    addresses = re.findall(r'(?:src|poster|href)="(?!data:)([^"]+)"', page)
    assert len(set(addresses)) == 24
    assert all((tmp_path / "out" / address).is_file() for address in addresses)

    source = sources.toy(tmp_path, {"train": [lengths]})
    assert command(source, tmp_path / "range", "--episodes", "3-4,11").exit_code == 0
    assert {name.split("_")[1] for name in videos(tmp_path / "range")} == {"3", "4", "11"}
    assert painted(tmp_path / "range/episode_11_wrist_image.mp4") == expected_paint({11: 13}, 1)


def test_workers_render_everything_with_no_display(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    source, out = sources.toy(tmp_path, {"train": [[3, 2]]}), tmp_path / "out"
    options = ["--layout", "dashboard", "--workers", "2"]
    result = succeeds("render", source, out, *options, env=environment | {"MPLBACKEND": "TkAgg"})
    assert "Wrote 2 files" in result.stdout
    assert [len(decode(out / name)[1]) for name in videos(out)] == [3, 2]


def test_edits_and_a_mirror_apply(tmp_path):
    source = write_aloha(tmp_path / "aloha", [4], size=(80, 80))
    assert command(source, tmp_path / "out", "--trim", "1:3", "--mirror").exit_code == 0
    frames = decode(tmp_path / "out/episode_0_cam_high.mp4")[1]
    assert [read_paint(frame[:, ::-1]) for frame in frames] == [(0, 1, 0), (0, 2, 0)]


def test_damage_is_an_error_and_the_rest_is_rendered(tmp_path):
    def spoil(episode, record):
        if episode == 1:
            record["steps/observation/image"][2] = b"not a picture"

    source = sources.toy(tmp_path, {"train": [[2, 3]]}, change=spoil)
    result = command(source, tmp_path / "out")
    assert result.exit_code == 1
    assert "episode 1, field observation/image, step 2" in result.stderr
    sound = ["episode_0_image.mp4", "episode_0_wrist_image.mp4", "episode_1_wrist_image.mp4"]
    assert videos(tmp_path / "out") == sound
    page = (tmp_path / "out/index.html").read_text()
    assert "step 2: the image cannot be decoded" in page
    assert str(tmp_path) not in page
    accepted = command(source, tmp_path / "out", "--skip-bad", "--overwrite")
    assert (accepted.exit_code, "warning: left out" in accepted.stderr) == (0, True)


def test_an_absent_camera_and_an_empty_episode_get_no_video(render, caplog):
    first, second = numbered_episode(0, 2), numbered_episode(1, 2, cameras=["top"])
    empty = {name: values[:0] for name, values in first.items()}
    out = render(in_memory([empty | {"language_instruction": np.array([], str)}, first, second]))
    assert videos(out) == ["episode_1_top.mp4", "episode_1_wrist.mp4", "episode_2_top.mp4"]
    assert "warning: episode 0: it has no steps" in caplog.text


def test_an_encoders_failure_is_raised_and_leaves_what_was_there(render, monkeypatch):
    out = render(numbered([2]))
    before = digests(out)

    def fail(path, frames, fps):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tasks, "write_h264", fail)
    with pytest.raises(DemoreelError, match="No space left"):
        render(numbered([3]), overwrite=True)
    assert digests(out) == before


def test_only_its_own_files_are_replaced_and_only_when_asked(tmp_path, render):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    render(numbered([2]))
    with pytest.raises(DemoreelError, match="overwrite=True"):
        render(numbered([3]))
    out = render(numbered([3]), overwrite=True)
    assert painted(out / "episode_0_top.mp4") == expected_paint([3])
    others = {path.name for path in out.iterdir()} - set(videos(out))
    assert others == {"notes.txt", "index.html", "thumbnails"}


def test_what_cannot_be_rendered_is_refused_before_any_file(tmp_path, render):
    source = sources.toy(tmp_path)
    numbers_only = numbered([2], cameras=[])
    images_only = in_memory([{"observation/top": np.array([paint(0, 0)])}])
    for dataset, options, remedy in [
        (source, {"out": source / "videos"}, "never modified"),
        (source, {"layout": "grid"}, "side-by-side"),
        (numbers_only, {}, "plots=True"),
        (images_only, {"plots": True}, "set_state"),
    ]:
        with pytest.raises(UsageError, match=remedy):
            render(dataset, **options)
    assert not (tmp_path / "out").exists()
    assert not (source / "videos").exists()


def test_memory_does_not_follow_the_episodes_length(render):
    frames = np.broadcast_to(paint(0, 0, 0, 200, 200), (400, 200, 200, 3))
    dataset = in_memory([{"observation/top": frames}])
    tracemalloc.start()
    try:
        render(dataset)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < frames.size / 3


def test_a_real_av1_recording_keeps_its_frames(samples, render):
    dataset = edit.trim(edit.select(demoreel.open(samples / "lerobot/cr5"), episodes="2"), 0, 12)
    (original,) = (samples / "lerobot/cr5/videos").rglob("episode_000002.mp4")
    frames = decode(render(dataset) / "episode_2.mp4")[1]
    assert len(frames) == 12
    with av.open(str(original)) as container:
        for ours, theirs in zip(frames, container.decode(video=0), strict=False):
            assert psnr(ours, theirs.to_ndarray(format="rgb24")) > 35
