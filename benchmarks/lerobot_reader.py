"""Items a second from LeRobotDataset, with lerobot's reader and with demoreel's, on the same files.

Both run under the sampler and the DataLoader settings of lerobot-train: batches of 32, two workers.
"""

import os
from functools import partial

import harness
import workloads
from load import measure, peer

TOOLS = ("lerobot", "demoreel")


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    # Otherwise lerobot is compiled again at every start, which takes longer than its run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run = partial(peer, 0.1 if arguments.quick else 10, TOOLS, "lerobot_reader.py", "lerobot")
    builders = {"oxe": workloads.oxe_by_lerobot, "aloha": workloads.aloha_by_lerobot}
    sources = {name: build(arguments.work, arguments.samples) for name, build in builders.items()}
    with harness.scratch_folder(arguments.work) as scratch:
        for name, source in sources.items():
            harness.run_demoreel("prepare", source, scratch / name, "--for", "lerobot", "--no-copy")
            routes = {
                "lerobot's reader": partial(run, name, source),
                "demoreel's reader": partial(run, name, scratch / name),
            }
            theirs, ours = measure(
                f"{name}: lerobot's own AV1 files", arguments.rounds, routes
            ).values()
            harness.verdict(f"{name}: demoreel's reader / lerobot's", ours / theirs, 1.5)


if __name__ == "__main__":
    main()
