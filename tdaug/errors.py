"""The exceptions that tdaug raises on its own account."""


class RoleError(ValueError):
    """A leaf is ambiguous, or does not fit its role. The message names the key and the fix."""


class DataError(ValueError):
    """A file is damaged, or disagrees with another. The message names the file."""
