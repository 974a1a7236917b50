"""Importing this package registers demoreel as a dataset reader in lerobot.

lerobot then opens the folders that `demoreel prepare --for lerobot --no-copy` writes. Its commands
import the package when given `--dataset.discover_packages_path=demoreel.lerobot`.
"""

from demoreel.formats.lerobot.no_copy import STORAGE_FORMAT

try:
    from lerobot.datasets import register_dataset_reader
except ImportError as error:
    raise ImportError(
        f"demoreel.lerobot needs lerobot 0.7.1 or later ({error}). "
        "Install it with: pip install 'lerobot[dataset]>=0.7.1'"
    ) from error

register_dataset_reader(STORAGE_FORMAT, "demoreel.lerobot.reader")
