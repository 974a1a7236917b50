"""The command line, run as users run it."""

import subprocess
import sys

from click.testing import CliRunner

from demoreel.cli.main import commands

DEMOREEL = [sys.executable, "-m", "demoreel"]


def run(*arguments, **options):
    command = [*DEMOREEL, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )


def succeeds(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def run_here(*arguments, env=None):
    """As `run`, but in this process, which is far quicker. `env` holds only the changes."""
    words = list(map(str, arguments))
    result = CliRunner().invoke(commands, words, env=env, prog_name="demoreel")
    return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)


def succeeds_here(*arguments, **options):
    result = run_here(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def only_error(result, code=1):
    """The one error line. Nothing else may be on stderr but the notes that come before it."""
    assert result.returncode == code, result.stderr
    lines = result.stderr.splitlines()
    others = [
        line for line in lines if not line.startswith(("note: ", "assumption: ", "warning: "))
    ]
    assert len(others) == 1, result.stderr
    return others[0]


def assert_no_dataset(destination):
    assert not destination.exists()
    assert not list(destination.parent.glob(f"{destination.name}*/**/info.json"))
