"""What every loader is asked for, and how it is timed. It runs in each tool's environment."""

import sys
import time

BATCH, WORKERS = 32, 2
WARM_UP_SECONDS = 2.0

STEPS = 19
CAMERAS = {"agentview_image": (84, 84, 3), "robot0_eye_in_hand_image": (84, 84, 3)}
LOW_DIM = {"robot0_eef_pos": (3,), "robot0_eef_quat": (4,), "robot0_gripper_qpos": (2,)}

# For the LeRobot workloads: the offsets of the observations, and of the actions.
OFFSETS = {"aloha": ([0], range(100)), "oxe": ([-1, 0], range(16))}

# What a trainer does to each image: 90% of each side at this size, with colour jitter.
SIZE, CROP = (224, 224), 0.9
JITTER = {"brightness": 0.3, "contrast": 0.4, "saturation": 0.5}


def offsets_by_field(workload, cameras):
    seen, acted = OFFSETS[workload]
    return {**dict.fromkeys([*cameras, "observation.state"], seen), "action": acted}


def samples_per_second(loader, seconds):
    """Time a loader in the steady state, across epochs. Every batch must be whole."""

    def endless():
        while True:
            yield from loader

    def run(duration, batches_a_round=WORKERS):
        started, count = time.perf_counter(), 0
        # Workers finish their batches together, so count whole rounds.
        while not count or count % batches_a_round or time.perf_counter() - started < duration:
            next(batches)
            count += 1
        return count * BATCH / (time.perf_counter() - started)

    batches = endless()
    run(0, getattr(loader, "warm_up_batches", WORKERS) if seconds else WORKERS)
    run(min(WARM_UP_SECONDS, seconds))
    return run(seconds, getattr(loader, "batches_a_round", WORKERS) if seconds else WORKERS)


def stock_loader(dataset, **options):
    from torch.utils.data import DataLoader

    return DataLoader(
        dataset,
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=WORKERS,
        persistent_workers=True,
        **options,
    )


def serve(*routes):
    """Usage of each script: ROUTE SECONDS ARGUMENT... A route returns a loader, or nothing."""
    name, seconds, *arguments = sys.argv[1:]
    loader = next(route for route in routes if route.__name__ == name)(*arguments)
    print(0 if loader is None else samples_per_second(loader, float(seconds)))
