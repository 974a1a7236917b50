"""What commands print when they end or are interrupted."""

from json import dumps
from typing import Any

RESUME = "Interrupted, so the output is not there yet. Run the same command to resume."
RESUME_IN_PLACE = "Interrupted. The dataset is whole. Run the same command to finish the change."
NO_PROGRESS = "Show no progress."
"""The help of `--quiet`, for a command whose result is what it prints."""


def print_result(result: Any, json: bool) -> None:
    print(dumps(result.to_json(), indent=2) if json else result, flush=True)
