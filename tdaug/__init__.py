"""TensorDict-native image augmentation."""

from tdaug import roles
from tdaug.containers import Batch, Collate, Sample, collate
from tdaug.errors import RoleError

__all__ = ["Batch", "Collate", "RoleError", "Sample", "collate", "roles"]
