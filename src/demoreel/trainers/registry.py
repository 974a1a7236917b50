"""Find a trainer by the name that `--for` takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module

from demoreel.model.errors import UsageError
from demoreel.trainers.trainer import Trainer

_PLACES = {
    "lerobot": ("lerobot", "TRAINER"),
    "openpi": ("openpi", "TRAINER"),
    "gr00t": ("gr00t", "NEWEST"),
    "gr00t-n1.5": ("gr00t", "N15"),
    "gr00t-n1.6": ("gr00t", "N16"),
    "gr00t-n1.7": ("gr00t", "N17"),
    "openvla": ("openvla", "TRAINER"),
    "openvla-oft": ("openvla", "OFT"),
    "octo": ("octo", "TRAINER"),
    "act": ("act", "TRAINER"),
    "act++": ("act", "PLUS_PLUS"),
    "diffusion-policy": ("diffusion_policy", "TRAINER"),
    "umi": ("umi", "TRAINER"),
    "robomimic": ("robomimic", "TRAINER"),
}


class _Trainers(Mapping[str, Trainer]):
    """Import a trainer when it is asked for, since its format would slow the others' start."""

    def __getitem__(self, name: str) -> Trainer:
        module, attribute = _PLACES[name]
        trainer: Trainer = getattr(import_module(f"demoreel.trainers.{module}"), attribute)
        return trainer

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


TRAINERS: Mapping[str, Trainer] = _Trainers()


def find_trainer(name: str) -> Trainer:
    if name not in TRAINERS:
        raise UsageError(f"--for cannot be {name!r}. Use one of: {', '.join(TRAINERS)}.")
    return TRAINERS[name]
