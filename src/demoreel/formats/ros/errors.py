"""What can be wrong with a log."""

from demoreel.model.errors import DemoreelError


class UnreadableError(Exception):
    """Part of a log cannot be read. The text is a clause about the file or the topic."""


class UnusableTopicsError(DemoreelError):
    """Without a topic map, nothing in the logs makes a field."""
