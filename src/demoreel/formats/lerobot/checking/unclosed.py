"""Reading the data file that lerobot had open when it was killed."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot.reading.catalog import as_damage
from demoreel.formats.lerobot.reading.info import Info
from demoreel.storage.parquet_footer import close_copy
from demoreel.storage.source_file import SourceFile

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def close_table(info: Info, file: SourceFile, copy: Path) -> None:
    """lerobot writes the features in the order of info.json, and a row group for each episode."""
    fields, sizes = [], []
    with as_damage(file.path):
        for name, entry in info.features.items():
            dtype, shape = entry["dtype"], tuple(map(int, entry["shape"]))
            if dtype == "image":
                fields.append((name, _IMAGE))
                sizes += [1, 1]
            elif dtype == "language" or min(shape, default=0) < 1:
                raise ValueError(f"it has no footer, and the rows of {name} differ in size")
            elif dtype != "video":
                kind = pa.string() if dtype == "string" else pa.from_numpy_dtype(np.dtype(dtype))
                for _ in () if shape == (1,) else shape:
                    kind = pa.list_(kind)
                fields.append((name, kind))
                sizes.append(math.prod(shape))
        close_copy(file, pa.schema(fields), sizes, copy)
