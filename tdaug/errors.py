"""The exceptions that tdaug raises on its own account."""


class RoleError(ValueError):
    """A leaf is ambiguous, or does not fit its role. The message names the key and the fix."""
