"""Save a table as Parquet, or as CSV in which no text can become a formula."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.model.errors import UsageError

_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"--episodes-table cannot write {path}. End its name in .parquet or .csv.")


def table_bytes(table: pa.Table, path: Path) -> bytes:
    """Return the content of the kind of file that the path's suffix names."""
    check_table_name(path)
    if path.suffix.lower() == ".parquet":
        pq.write_table(table, content := io.BytesIO())
        return content.getvalue()
    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    # Quoting every text keeps it whole where a spreadsheet would split at semicolons.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    # Without the byte order mark, Excel does not read the file as UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    value = ", ".join(map(str, value)) if isinstance(value, list) else value
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
