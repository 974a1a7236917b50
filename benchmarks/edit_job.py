"""demoreel's side of edit_lerobot.py, with the arguments of peers/lerobot_edit.py.

Prints the seconds that the job took, imports not counted.
"""

import os
import pkgutil
import sys
import time
from contextlib import suppress
from importlib import import_module

import demoreel
from demoreel.cli.main import commands

_USED = ("api", "cli", "contract", "edit", "formats.lerobot", "jobs", "media", "stats", "storage")


def import_everything():
    # As the command line does before it imports them.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import_module("numpy.ma")  # pyarrow imports it at its first array.
    for name in _USED:
        package = import_module(f"{demoreel.__name__}.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(ImportError):  # An extra that is not installed.
                import_module(module.name)


def command_lines(job, source, destination, chosen):
    if job == "delete":
        return [["edit", source, destination, "--delete", chosen]]
    if job == "split":
        return [
            ["edit", source, f"{destination}/train", "--delete", chosen],
            ["edit", source, f"{destination}/val", "--episodes", chosen],
        ]
    return [["merge", source, source, "-o", destination]]


if __name__ == "__main__":
    import_everything()
    started = time.perf_counter()
    for line in command_lines(*sys.argv[1:]):
        if commands([*line, "--quiet"], standalone_mode=False):
            sys.exit(1)
    print(time.perf_counter() - started)
