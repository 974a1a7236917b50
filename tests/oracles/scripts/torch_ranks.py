"""Two torch.distributed ranks build one cache and share an epoch. Usage: SCRIPT SOURCE FOLDER"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch.distributed as distributed

import demoreel


def run(rank, source, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    data = demoreel.cache(source, folder / "cache", workers=1)
    loader = demoreel.Loader(demoreel.Windows(data, ["state"]), 4, shuffle=True, tensors=True)
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    seen = []
    for batch in loader:
        # It would hang or fail if the ranks' batches differed in number or size.
        both = [batch["state"].clone() for _ in range(2)]
        distributed.all_gather(both, batch["state"])
        seen += [row for state in both for row in state.int().tolist()]
    (folder / f"rank{rank}.json").write_text(json.dumps(seen))
    distributed.destroy_process_group()


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=(n, sys.argv[1], Path(sys.argv[2]))) for n in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
        rank.kill()
    sys.exit(any(rank.exitcode != 0 for rank in ranks))
