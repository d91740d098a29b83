"""The one exception that is meant for users to read."""


class SamosaError(Exception):
    """A problem that the user can fix. Its message names the cause and the remedy."""
