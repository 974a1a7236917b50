"""What the reading scripts share. Usage of each: SCRIPT DATASET DUMP [DATASET DUMP ...]"""

import pickle
import sys
import traceback
from pathlib import Path


def dump_each(read):
    """Pickle what `read` gives for each dataset, or its traceback, so that one fails one test."""
    for folder, dump in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        try:
            seen = read(Path(folder))
        except Exception:  # noqa: BLE001
            seen = traceback.format_exc()
        Path(dump).write_bytes(pickle.dumps(seen))
