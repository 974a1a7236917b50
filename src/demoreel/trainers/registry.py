"""The trainers, by the names that `--for` takes."""

from __future__ import annotations

from demoreel.model.errors import UsageError
from demoreel.trainers import (
    act,
    diffusion_policy,
    gr00t,
    lerobot,
    octo,
    openpi,
    openvla,
    robomimic,
    umi,
)
from demoreel.trainers.trainer import Trainer

TRAINERS = {
    trainer.name: trainer
    for trainer in (
        lerobot.TRAINER,
        openpi.TRAINER,
        *(gr00t.NEWEST, gr00t.N15, gr00t.N16, gr00t.N17),
        *(openvla.TRAINER, openvla.OFT, octo.TRAINER),
        *(act.TRAINER, act.PLUS_PLUS),
        *(diffusion_policy.TRAINER, umi.TRAINER),
        robomimic.TRAINER,
    )
}


def find_trainer(name: str) -> Trainer:
    if name not in TRAINERS:
        raise UsageError(f"--for cannot be {name!r}. Use one of: {', '.join(TRAINERS)}.")
    return TRAINERS[name]
