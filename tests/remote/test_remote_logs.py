import demoreel
from support.painted import paint, read_paint
from support.ros_logs import joints, jpeg, write_log


def test_logs_of_each_container_are_read_from_the_hub(hub, tmp_path):
    folder = tmp_path / "logs"
    for episode, container in enumerate(["mcap-zstd", "ros2-sqlite", "ros1-lz4"]):
        messages = [jpeg("/cam", 100 * k, paint(episode, k)) for k in range(3)]
        messages += [joints("/arm", 100 * k, {"j": k}) for k in range(3)]
        write_log(folder / f"run_{episode}", messages, container)
    files = [path for path in folder.rglob("*") if path.is_file()]
    address = hub.put("lab/logs", {str(f.relative_to(folder)): f.read_bytes() for f in files})
    dataset = demoreel.open(address)
    assert [read_paint(episode["cam"][2]) for episode in dataset] == [(n, 2, 0) for n in range(3)]
    assert [episode["arm"][:, 0].tolist() for episode in dataset] == [[0, 1, 2]] * 3
    assert len(demoreel.open(f"{address}/run_*")) == 3
