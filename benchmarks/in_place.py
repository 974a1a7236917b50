"""What changing one task, and appending one episode, write at ten times `aloha`.

The large dataset is `aloha` converted once and then merged ten times over, which copies packets.
Bytes are counted from the files themselves: any file whose inode or time is new was written.
"""

import harness
import workloads

TIMES = 10
MOST_PERCENT = 2


def stamps(root):
    found = {path: path.stat() for path in root.rglob("*") if path.is_file()}
    return {path: (s.st_ino, s.st_mtime_ns, s.st_ctime_ns, s.st_size) for path, s in found.items()}


def measure(label, root, *command):
    before = stamps(root)
    run = harness.run_demoreel(*command)
    after = stamps(root)
    written = sum(stamp[-1] for path, stamp in after.items() if before.get(path) != stamp)
    # The new episode's own videos have to be written, and are not held against the change.
    added = sum(after[path][-1] for path in after.keys() - before.keys() if path.suffix == ".mp4")
    others = sum(stamp[-1] for stamp in before.values())
    touched = [path for path in before if path.suffix == ".mp4" and after.get(path) != before[path]]
    print(
        f"\n{label}: {run.seconds:.2f} s; wrote {written / 1e6:.2f} MB, of which "
        f"{added / 1e6:.2f} MB is new video, into {others / 1e6:.1f} MB"
    )
    percent = 100 * (written - added) / others
    harness.verdict(f"{label}: % of the other bytes written", percent, most=MOST_PERCENT)
    harness.verdict(f"{label}: existing videos touched", len(touched), most=0)


def main():
    arguments = harness.parse_arguments(__doc__, rounds=1)
    episodes = workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        episodes = workloads.aloha_recut(arguments.work, episodes, 2, 20)
    with harness.scratch_folder(arguments.work) as scratch:
        once, large, tasks = scratch / "once", scratch / "large", scratch / "tasks.json"
        harness.run_demoreel("convert", episodes, once, "--task", "fold the towel")
        copy = harness.run_demoreel("merge", *[once] * TIMES, "-o", large)
        print(f"writing the whole dataset by copying packets: {copy.seconds:.2f} s")
        tasks.write_text('{"1": "fold the napkin"}')
        measure("one episode's task", large, "edit", large, "--in-place", "--tasks-from", tasks)
        measure("every task", large, "edit", large, "--in-place", "--task", "fold the cloth")
        first = min(episodes.glob("*.hdf5"))
        measure("append", large, "append", large, first, "--task", "fold the cloth")


if __name__ == "__main__":
    main()
