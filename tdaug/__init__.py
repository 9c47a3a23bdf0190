"""TensorDict-native image augmentation."""

from tdaug import roles
from tdaug.errors import RoleError

__all__ = ["RoleError", "roles"]
