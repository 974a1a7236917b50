"""`prepare` against the bare conversion to the same format, with the same edits and pixels."""

import statistics

import harness
import workloads

_TASK = ("--task", "fold the towel")
_ALOHA = ("--embodiment", "aloha", *_TASK)
_ARM = ("--embodiment", "robomimic", *_TASK)


def cases(work, samples):
    """By label: the source with its options, the trainer, and the options of the conversion."""
    aloha, robomimic = workloads.aloha(work, samples), workloads.robomimic(work, samples)
    av1, oxe = workloads.aloha_by_lerobot(work, samples), workloads.oxe(work, samples)
    v2 = ("--to", "lerobot-v2.1")
    return {
        "ALOHA for lerobot, encoded": ((aloha, *_TASK), "lerobot", ()),
        "ALOHA for openpi, encoded": ((aloha, *_ALOHA), "openpi", v2),
        "LeRobot for openpi, copied": ((av1, *_ALOHA), "openpi", v2),
        "LeRobot for GR00T, copied": ((av1, *_ALOHA), "gr00t-n1.7", v2),
        "ALOHA for ACT++, copied": ((aloha,), "act++", ("--to", "aloha")),
        "robomimic for OpenVLA": ((robomimic, *_ARM), "openvla", ("--to", "rlds")),
        "Open X for Diffusion Policy": ((oxe,), "diffusion-policy", ("--to", "zarr")),
    }


def main():
    arguments = harness.parse_arguments(__doc__, rounds=5)
    found = cases(arguments.work, arguments.samples)
    reduced = ("--trim", ":16") if arguments.quick else ()
    with harness.scratch_folder(arguments.work) as scratch:
        output = scratch / "out"

        def seconds(command, source, *options):
            harness.clear(output)
            return harness.run_demoreel(command, source, output, *options, *reduced).seconds

        for label, (source, trainer, target) in found.items():
            rounds = [
                (
                    seconds("prepare", *source, "--for", trainer),
                    seconds("convert", *source, *target),
                )
                for _ in range(arguments.rounds)
            ]
            prepared, converted = map(statistics.median, zip(*rounds, strict=True))
            print(f"{label:32}{prepared:8.2f} s against {converted:.2f} s")
            harness.verdict(f"{label}: prepare / convert", prepared / converted, most=1.15)


if __name__ == "__main__":
    main()
