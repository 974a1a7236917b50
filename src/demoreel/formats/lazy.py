"""Import a format's heavy modules on first use, so that importing the registry stays cheap."""

from __future__ import annotations

from importlib import import_module


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)


def import_on_use(package: str, *names: str) -> list[object]:
    """Return a stand-in for each module of a package, which imports it when a member is read.

    Import the real modules under `TYPE_CHECKING`, so that mypy checks every use.
    """
    return [_LazyModule(f"{package}.{name}") for name in names]
