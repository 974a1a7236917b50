"""Converting and mirroring ten times each workload, beside the peers in one run.

The larger workloads repeat the same frames, so their PSNR is not measured again.
"""

import math
from functools import partial

import convert_aloha
import convert_oxe
import harness
import workloads
from mirror_aloha import mirror, opencv
from tenfold import repeated


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    work, samples = arguments.work, arguments.samples
    episodes = workloads.aloha(work, samples)
    if arguments.quick:
        episodes = workloads.aloha_recut(work, episodes, 2, 20)
    oxe = workloads.some_shards(work, workloads.oxe(work, samples), 1 if arguments.quick else 80)
    with harness.scratch_folder(work) as scratch:

        def compare(peer, targets):
            """`targets` gives each of our routes, and the least ratio for it, by label."""
            ours = {label: route for label, (route, _) in targets.items()}
            results = harness.compare(
                ours, {"peer": peer}, scratch, arguments.rounds, lambda *_: math.nan
            )
            for label, (_, least) in targets.items():
                ratio = results["peer"].seconds / results[label].seconds
                harness.verdict(f"{label}: speed against the peer at 10x", ratio, least=least)

        files = sorted(episodes.glob("*.hdf5"))
        aloha = repeated(files, scratch / "source", 1 if arguments.quick else 10)
        compare(
            partial(convert_oxe.peer, oxe, "av1"),
            {
                "oxe h264": (partial(convert_oxe.ours, oxe, "h264"), 20),
                "oxe copy": (partial(convert_oxe.ours, oxe, "copy"), 60),
            },
        )
        compare(
            partial(convert_aloha.peer, aloha), {"aloha": (partial(convert_aloha.ours, aloha), 7)}
        )
        compare(partial(opencv, aloha, "numpy"), {"mirror": (partial(mirror, aloha), 10)})


if __name__ == "__main__":
    main()
