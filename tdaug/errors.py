"""The exceptions that tdaug raises on its own account."""

from collections.abc import Sequence


class RoleError(ValueError):
    """A leaf is ambiguous, or does not fit its role. The message names the key and the fix."""


class DataError(ValueError):
    """A file is damaged, or disagrees with another. The message names the file."""


def nothing_to_transform(keys: Sequence[object]) -> RoleError:
    return RoleError(
        f"There is nothing to transform among {keys}. Name the image 'image', wrap it "
        "in tv_tensors.Image, or declare it: roles={key: ta.roles.Image()}."
    )
