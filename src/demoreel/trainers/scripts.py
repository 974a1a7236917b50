"""Generate a trainer's files. A user's text enters them only as a literal of Python or JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from string import Template
from typing import Any

from demoreel.contract.auxiliary_files import PREPARED_FOLDER
from demoreel.trainers.trainer import Written

CONFIG = f"{PREPARED_FOLDER}/prepared_config.py"
LAUNCHER = f"{PREPARED_FOLDER}/train.py"

_LAUNCHER = '''\
"""Start training with prepared_config.py. `demoreel prepare` wrote both files.

Run it in the trainer's repository. Further arguments go to the trainer's own script.
"""

import os
import runpy
import sys

SCRIPT = $script

if __name__ == "__main__":
    if not os.path.isfile(SCRIPT):
        sys.exit("Run this in the repository of " + $title + ", which has " + SCRIPT + ".")
    script = os.path.abspath(SCRIPT)
    sys.path[1:1] = [os.path.dirname(script), os.getcwd()]
    # The trainers log to their authors' accounts, or stop to ask for a login.
    os.environ.setdefault("WANDB_MODE", "offline")

    import prepared_config

    sys.argv = [script, *prepared_config.ARGUMENTS, *sys.argv[1:]]
    runpy.run_path(script, run_name="__main__")
'''


def python_file(template: str, **values: Any) -> str:
    """Return the template with each `$name` replaced by that value's literal."""
    return Template(template).substitute({name: ascii(value) for name, value in values.items()})


def json_file(content: Any) -> str:
    """Return JSON as GR00T formats it, so that its rewriting a file changes no checksum."""
    return json.dumps(content, indent=4)


def launcher(title: str, script: str) -> dict[str, str]:
    """Return the file that runs one of the trainer's scripts with the configuration registered."""
    return {LAUNCHER: python_file(_LAUNCHER, title=title, script=script)}


def launch(written: Written, runner: Sequence[str] = ("python",)) -> list[str]:
    return [*runner, str(written.home / LAUNCHER)]


def identifier(text: str) -> str:
    """Return a name that is plain in any language, and in a shell."""
    name = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:100]
    return name if name[:1].isalpha() else f"dataset_{name}".rstrip("_")


def hydra_task(content: Mapping[str, Any]) -> dict[str, str]:
    """Return the task file of a Hydra trainer, as JSON, which is YAML too.

    Hydra would run a `${eval:...}` in it, so it must hold no text of the user's.
    """
    return {f"{PREPARED_FOLDER}/task/prepared.yaml": json_file(content) + "\n"}
