"""Define what a dry run asks of a writer that can store cameras in more than one way."""

from __future__ import annotations

from typing import NamedTuple, Protocol, runtime_checkable

from demoreel.model.episode import Episode


class Route(NamedTuple):
    """A route is one way to store the cameras, with what it costs for one step."""

    option: str
    step_seconds: float
    step_bytes: float


@runtime_checkable
class HasRoutes(Protocol):
    def try_routes(self, episode: Episode) -> list[Route]:
        """Time each route on the episode's first steps. Return none if there is no choice."""
