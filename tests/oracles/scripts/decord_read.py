"""Every video of a dataset as GR00T N1.5's default backend reads it."""

import decord

from dumping import dump_each


def read(folder):
    videos = {path: decord.VideoReader(str(path)) for path in sorted(folder.rglob("*.mp4"))}
    return {
        path.stem: {
            "frames": video.get_batch(range(len(video))).asnumpy(),
            "times": video.get_frame_timestamp(range(len(video)))[:, 0],
        }
        for path, video in videos.items()
    }


if __name__ == "__main__":
    dump_each(read)
