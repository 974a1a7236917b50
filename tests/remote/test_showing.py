"""Rendering and viewing a source that is not on this machine."""

import json
from urllib.request import ProxyHandler, build_opener

import demoreel
from support import sources
from support.outputs import decode, expected_paint
from support.painted import read_paint
from support.services import files_of


def test_a_dataset_on_the_hub_is_rendered_and_viewed(hub, tmp_path):
    url = hub.put("lab/toy", files_of(sources.toy(tmp_path, {"train": [[3]]})))
    video, *_ = demoreel.render(url, tmp_path / "out", workers=1)
    assert list(map(read_paint, decode(video)[1])) == expected_paint([3])
    with (
        demoreel.view(url, port=0, save_marks=tmp_path / "marks.json", block=False) as viewer,
        build_opener(ProxyHandler({})).open(f"{viewer.url}api/episodes/0/values?step=2") as reply,
    ):
        values = {row["field"]: row["values"] for row in json.load(reply)}
    assert values["observation/state"] == ["0.0", "2.0"]
