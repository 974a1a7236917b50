"""Training without a copy keeps a LeRobot dataset's own task numbers."""

import pyarrow.parquet as pq

import demoreel
from support.memory import numbered


def task_table(folder):
    table = pq.read_table(folder / "meta/tasks.parquet").to_pydict()
    numbers = table.pop("task_index")
    return dict(zip(*table.values(), numbers, strict=True))


def test_tasks_that_are_not_numbered_in_order_of_use_keep_their_numbers(tmp_path):
    source = tmp_path / "source"
    demoreel.write(numbered([3, 3], cameras=["top"]), source, workers=1)
    (source / "demoreel.json").unlink()
    (file,) = source.glob("data/*/*.parquet")
    rows = pq.read_table(file)
    column = rows.schema.get_field_index("task_index")
    pq.write_table(rows.set_column(column, "task_index", [[1, 1, 1, 0, 0, 0]]), file)

    demoreel.prepare(source, tmp_path / "ready", "lerobot", no_copy=True)
    assert task_table(tmp_path / "ready") == {"task 0": 0, "task 1": 1}
