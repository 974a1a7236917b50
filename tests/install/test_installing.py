"""Each way to install works in an empty environment, at both ends of the dependency ranges."""

import json
import re
import shlex
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from conformance.sources import LENGTHS, SOURCES
from demoreel.storage.user_files import read_toml
from manual.pages import TUTORIAL
from oracles.environments import python_with
from support import sources, zarr_buffers

pytestmark = pytest.mark.install

HERE = Path(__file__).parent
PYPROJECT = HERE.parents[1] / "pyproject.toml"
PROJECT = read_toml(PYPROJECT)["project"]
# Only what is asked for directly is taken at its lowest, so the dependencies are named too.
OLDEST = ("--resolution", "lowest-direct", "--requirement", PYPROJECT)
MOST_BYTES = 600e6
VIDEO_TESTS = (
    *("media", "lerobot_writer", "edit/test_pictures.py", "showing/test_layouts.py"),
    *("ros/test_video.py", "ros/test_messages.py"),
)


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("painted")
    for name in ("rlds", "lerobot", "lerobot-v2.1", "lerobot-v2.0", "raw-aloha", "torchrl"):
        (folder / name).mkdir()
        SOURCES[name].build(folder / name)
    zarr_buffers.write_diffusion_policy(folder / "zarr", LENGTHS)
    return folder


def assert_at_lower_bounds(environment, requirements):
    """A bound may leave out the last number of the first release that meets it."""
    installed = environment.versions()
    for wanted in map(Requirement, requirements):
        (bound,) = [Version(part.version) for part in wanted.specifier if part.operator == ">="]
        found = Version(installed[canonicalize_name(wanted.name)])
        assert found.release[: len(bound.release)] == bound.release, wanted


def assert_works(environment, painted, **variables):
    files = [path for path in environment.prefix.rglob("*") if not path.is_symlink()]
    size = sum(path.stat().st_size for path in files)
    print(f"{size / 1e6:.0f} MB:", environment.versions())
    assert size < MOST_BYTES

    source = sources.toy(environment.folder)
    environment.run("demoreel", "convert", source, "out", "--fps", 10, "--verify", **variables)
    for dataset, format in ((source, "rlds"), ("out", "lerobot")):
        info = json.loads(environment.run("demoreel", "info", dataset, "--json").stdout)
        assert (info["format"], info["episodes"], info["steps"]) == (format, 4, 5 + 3 + 4 + 6)
    environment.run("python", HERE / "tour.py", painted, **variables)
    environment.follow(TUTORIAL, **variables)


@pytest.mark.in_ci
def test_the_wheel_on_python_3_10_with_every_lower_bound(empty_environment, built, painted):
    environment = empty_environment("3.10")
    environment.install(built["wheel"], *OLDEST)
    assert_at_lower_bounds(environment, PROJECT["dependencies"])
    assert_works(environment, painted)


def test_a_git_url_on_python_3_10_with_the_newest(empty_environment, repository, painted):
    environment = empty_environment("3.10")
    environment.install(f"demoreel @ git+{repository.as_uri()}", "--no-binary", "demoreel")
    assert_works(environment, painted)


def test_the_wheel_on_python_3_13_with_the_oldest(empty_environment, built, painted):
    environment = empty_environment("3.13")
    environment.install(built["wheel"], *OLDEST)
    assert_works(environment, painted)


def test_a_git_url_on_python_3_13_with_the_newest_by_pip(empty_environment, repository, painted):
    """The largest install, since pip also compiles every module. Nothing used is deprecated."""
    environment = empty_environment("3.13")
    environment.install(f"git+{repository.as_uri()}", installer="pip")
    assert_works(
        environment, painted, PYTHONWARNINGS="error::DeprecationWarning,error::FutureWarning"
    )


def test_the_wheel_beside_numpy_1_26_and_zarr_2_18(empty_environment, built, painted):
    environment = empty_environment("3.10")
    environment.install("numpy==1.26.4", "zarr==2.18.2")
    before = environment.versions()
    environment.install(built["wheel"])
    assert before.items() <= environment.versions().items()
    assert_works(environment, painted)
    script = "import zarr; print(*zarr.open('zarr', mode='r')['meta/episode_ends'])"
    assert environment.run("python", "-c", script).stdout.split() == ["5", "8", "12"]


def test_the_extras_at_their_lower_bounds(empty_environment, built):
    environment = empty_environment("3.10")
    extras = ("gcs", "hub", "jpegxl", "ray", "ros", "s3")
    libraries = [name for extra in extras for name in PROJECT["optional-dependencies"][extra]]
    environment.install(built["wheel"], *libraries, "--resolution", "lowest-direct")
    assert_at_lower_bounds(environment, libraries)
    python_with("moto")  # Built while there is a network.
    only_for_newer = [
        "fetches_one_file",  # Old Hub clients choose their own waits while listing,
        "logs_no_secret",  # and log no upload.
        "killed_midway",  # Old Ray may attach the driver to the node that the test kills.
    ]
    environment.run_tests(
        *("ros", "remote", "jobs/test_ray.py", "zarr_buffers/test_reading_buffers.py"),
        options=["-W", "ignore", "-k", f"not ({' or '.join(only_for_newer)})"],
    )


def test_the_oldest_pytorch(empty_environment, built):
    environment = empty_environment("3.10")
    wanted = PROJECT["optional-dependencies"]["torch"]
    # PyTorch's own first releases do not say that they need NumPy 1.
    environment.install(built["wheel"], *wanted, "numpy==1.26.4", "--resolution", "lowest-direct")
    assert_at_lower_bounds(environment, wanted)
    environment.install("hydra-core>=1.3", "--no-binary", "antlr4-python3-runtime")
    checks = ("oracles/with_torch/check_loading.py", "oracles/with_torch/check_robomimic.py")
    environment.run_tests(*checks, options=["-W", "ignore"])


def test_the_newest_pyav_passes_the_tests_of_video_without_a_warning(empty_environment, built):
    environment = empty_environment("3.13")
    environment.install(f"demoreel[ros] @ {built['wheel'].as_uri()}")
    print("av", environment.versions()["av"])
    environment.run_tests(*VIDEO_TESTS)


def test_the_oldest_pyav_passes_the_tests_of_video(empty_environment, built):
    environment = empty_environment("3.10")
    environment.install(built["wheel"], *OLDEST, "--extra", "ros")
    assert_at_lower_bounds(environment, PROJECT["dependencies"])
    # Its AV1 encoder smudges a painted step number in the source of those cases.
    environment.run_tests(*VIDEO_TESTS, options=["-W", "ignore", "-k", "not av1-long"])


def test_each_missing_extra_gives_its_install_command(empty_environment, built, tmp_path):
    environment = empty_environment("3.13")
    environment.install(built["wheel"])
    logs, umi = tmp_path / "logs", zarr_buffers.write_umi(tmp_path)
    logs.mkdir()
    SOURCES["ros"].build(logs)
    (tmp_path / "in-lance/frames.lance").mkdir(parents=True)
    SOURCES["lerobot"].build(tmp_path / "in-lance")
    info = tmp_path / "in-lance/meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"storage_format": "lance"}))
    convert = ["demoreel", "convert", "--fps", 10]
    uses = {
        "gcs": ["demoreel", "info", "gs://bucket/data"],
        "hub": ["demoreel", "info", "hf://datasets/user/data"],
        "jpegxl": [*convert, umi, "from-umi", "--verify"],
        "lance": ["demoreel", "info", "in-lance"],
        "ray": [*convert, sources.toy(tmp_path), "on-ray", "--executor", "ray"],
        "ros": [*convert, logs, "from-logs", "--action", "command", "--verify"],
        "s3": ["demoreel", "info", "s3://bucket/data"],
        "torch": ["python", "-c", "import demoreel.torch"],
    }
    assert {*uses, "dev"} == set(PROJECT["optional-dependencies"])

    libraries = {}
    for extra, use in uses.items():
        error = environment.run(*use, code=1).stderr.splitlines()[-1]
        command = re.search(f"Install the {extra} extra: pip install (.*)", error)
        assert command, error
        libraries[extra] = shlex.split(command[1])
        wanted = PROJECT["optional-dependencies"][extra]
        assert set(map(Requirement, libraries[extra])) == set(map(Requirement, wanted))

    # The others need a server, or gigabytes.
    for extra in ("jpegxl", "ros"):
        environment.install(*libraries[extra])
        environment.run(*uses[extra])


@pytest.mark.in_ci
def test_the_wheel_has_every_source_file_and_no_other(repository, built):
    source = repository / "src"
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    with zipfile.ZipFile(built["wheel"]) as wheel:
        names = wheel.namelist()
    assert {name for name in names if ".dist-info/" not in name} == wanted
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


@pytest.mark.in_ci
def test_the_sdist_has_the_project_and_nothing_that_lay_beside_it(built):
    with tarfile.open(built["sdist"]) as sdist:
        top = {name.split("/")[1] for name in sdist.getnames()}
    assert top == {
        *(".gitignore", "LICENSE", "Makefile", "PKG-INFO", "README.md", "pyproject.toml"),
        *("CHANGELOG.md", "CONTRIBUTING.md", "mkdocs.yml"),
        *("benchmarks", "docs", "examples", "src", "tests"),
    }
