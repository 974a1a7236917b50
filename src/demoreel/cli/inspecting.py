"""Define the commands that describe, check, compare and score datasets."""

import sys
from json import dumps
from typing import Any

import demoreel
from demoreel.cli.command import (
    BAD_DATA,
    NO_PROGRESS,
    READING_GROUP,
    SOURCE_GROUPS,
    command,
    open_source,
    print_result,
    refuse_options,
)
from demoreel.model.errors import REPLACE_OR_SKIP, DemoreelError, check_needed
from demoreel.options import given_options
from demoreel.reporting.terminal import tell

_SAVING = ("save_marks", "propose_subtasks", "save_tasks", "report")
_RUNNING = ("workers", "quiet")
_ON_RAY = ("executor", "ray_address")


@command(
    arguments={"source": "SRC"},
    examples={
        "See what a dataset holds": "info pick",
        "Get each joint's statistics as JSON": "info pick --stats --json",
        "Save a table with a row for each episode": "info pick --episodes-table episodes.csv",
    },
    common=("json", "stats", "episodes_table", "split", "episodes"),
    groups={
        "Drafting a file to edit": ("write_map", "write_embodiment", "write_topics"),
        "Running": ("no_scores", "skip_bad", *_RUNNING),
        **SOURCE_GROUPS,
    },
    reworded={
        "skip_bad": "For ROS logs: describe what can be read of corrupt ones.",
        "no_scores": "Leave the scores out of --episodes-table, which is quicker.",
        "workers": "How many processes score for --episodes-table. One for each CPU by default.",
        "quiet": NO_PROGRESS,
    },
)
def info(source: str, **options: Any) -> None:
    """Show a dataset's episodes, splits, fields and assumptions.

    For a ROS log it also lists the topics. It exits with 1 if a file is missing or cut short.
    """
    json, table = "json" in options, options.get("episodes_table")
    check_needed("--no-scores", "no_scores" in options, "--episodes-table", table is not None)
    if (file := options.pop("write_map", None)) is not None:
        refuse_options(options.keys() - {"fps", "follow_links"}, "write_map")
        _draft_map(source, file, options)
        return
    if (file := options.pop("write_topics", None)) is not None:
        refuse_options(options.keys() - {"json", "skip_bad"}, "write_topics")
        _show_topics(source, json, file)
        tell(f"Wrote {file}. Edit it, then give it with --topics.")
        return
    try:
        dataset = open_source(source, options)
    except DemoreelError as error:
        from demoreel.formats.ros.errors import UnusableTopicsError

        if isinstance(error, UnusableTopicsError):
            _show_topics(source, json)
        raise
    if table is not None:
        running = given_options(options, _RUNNING)
        demoreel.table(dataset, scores="no_scores" not in options, save=table, **running)
        tell(f"Wrote {table}.")
    if (file := options.get("write_embodiment")) is not None:
        from demoreel.api.paths import local_path
        from demoreel.embodiment.drafting import draft
        from demoreel.storage.user_files import create_text

        create_text(local_path(file), draft(dataset))
        tell(f"Wrote {file}. Complete it, then give it with --embodiment.")
    else:
        _describe(dataset, json, "stats" in options)


@command(
    arguments={"source": "SRC"},
    examples={
        "Look for missing and corrupt files": "check pick",
        "Decode every frame too": "check pick --deep",
        "Ask whether a trainer takes the dataset": "check pick --for lerobot",
    },
    common=("deep", "for", "episodes", "strict", "json"),
    groups={"Robot": ("urdf",), "Running": _RUNNING, **READING_GROUP},
    reworded={"urdf": "Also check joint values against this model's limits.", "quiet": NO_PROGRESS},
)
def check(source: str, strict: bool = False, json: bool = False, **options: Any) -> None:
    """Look for corruption in SRC, of any format.

    It exits with 1 if there are errors.
    """
    trainer = options.pop("for", None)
    report = demoreel.check(source, trainer=trainer, **options)
    print_result(report, json)
    if report.errors or (strict and report.warnings):
        sys.exit(BAD_DATA)


@command(
    arguments={"a": "A", "b": "B"},
    examples={
        "Compare a conversion with its source": "diff episodes pick",
        "Also require frames to be within 25 dB": "diff episodes pick --min-psnr 25",
    },
    common=("min_psnr", "json"),
    groups={"Running": _RUNNING, **SOURCE_GROUPS},
    reworded={"quiet": NO_PROGRESS},
)
def diff(a: str, b: str, json: bool = False, **options: Any) -> None:
    """Compare the datasets A and B, of any formats.

    It exits with 1 if they differ. Numbers and text must be equal, and frames equal up to codec
    loss. Reading and edit options apply to A, so give those that B was converted with.
    """
    comparison = demoreel.diff(
        open_source(a, options),
        demoreel.open(b, follow_links="follow_links" in options),
        **given_options(options, {"min_psnr", *_RUNNING}),
    )
    print_result(comparison, json)
    if not comparison.same:
        sys.exit(BAD_DATA)


@command(
    arguments={"source": "SRC", "other": "[OTHER]"},
    examples={
        "List the episodes that look bad": "score pick",
        "Save proposed drops and trims, for edit --marks": "score pick --save-marks marks.json",
        "Compare two datasets on a web page": "score pick place --report scores.html",
    },
    common=("save_marks", "report", "no_images", "json"),
    groups={"Saving": _SAVING, "Running": (*_RUNNING, *_ON_RAY), **SOURCE_GROUPS},
    reworded={
        "save_marks": "Propose drops, trims and lag corrections in this marks file.",
        "quiet": NO_PROGRESS,
    },
)
def score(source: str, other: str | None = None, json: bool = False, **options: Any) -> None:
    """Flag and rank the demonstrations in SRC.

    Nothing is changed or dropped. With OTHER, the page of --report shows how the two differ.
    """
    result = demoreel.score(
        open_source(source, options),
        images="no_images" not in options,
        compare=None if other is None else open_source(other, options),
        **given_options(options, {*_SAVING, *_RUNNING, *_ON_RAY}),
    )
    print_result(result, json)
    if file := options.get("save_marks"):
        tell(f"Wrote {file}. Review it with `view --save-marks`, or apply it with `edit --marks`.")
    if file := options.get("save_tasks"):
        wrote = f"Wrote {file}. Check it, then give it with --tasks-from."
        tell(wrote if result.task_fixes else f"No task is misspelt, so {file} was not written.")
    if file := options.get("report"):
        tell(f"Wrote {file}.")


def _describe(dataset: "demoreel.Dataset", json: bool, stats: bool) -> None:
    from demoreel.reporting.info import info_text, statistics_json, statistics_text

    described = demoreel.info(dataset)
    if not json:
        print(info_text(described), flush=True)
    if stats:
        found = demoreel.statistics(dataset)
        described["statistics"] = statistics_json(found)
        if not json:
            print("\n" + statistics_text(found, dataset.schema), flush=True)
    if json:
        print(dumps(described, indent=2), flush=True)
    if damage := described["damage"]:
        more = f" Other corrupt files: {len(damage) - 1:,}." if damage[1:] else ""
        # The usual remedy is for commands that write.
        first = damage[0].removesuffix(f" {REPLACE_OR_SKIP}")
        raise DemoreelError(f"{first}{more} `demoreel check` lists them all, with remedies.")


def _draft_map(source: str, file: str, reading: dict[str, Any]) -> None:
    demoreel.draft_map(source, file, **reading)
    tell(f"Wrote {file}. Check its guesses, then give it with --map.")
    try:
        dataset = demoreel.open(source, map=file, **reading)
        for damage in dataset.source.find_damage(dataset.numbers):
            raise damage
    except DemoreelError as error:
        tell(f"The draft needs your help: {error}")


def _show_topics(source: str, json: bool, write_map: str | None = None) -> None:
    from demoreel.reporting.info import topics_text

    listed = demoreel.topics(source, write_map=write_map)
    text = dumps(listed, indent=2) if json else topics_text(listed["topics"], listed["first_log"])
    print(text, flush=True)
