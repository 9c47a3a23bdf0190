"""TensorDict-native image augmentation."""

from tdaug import datasets, roles
from tdaug.containers import Batch, Collate, Sample, collate
from tdaug.errors import DataError, RoleError
from tdaug.images import to_image, to_mask
from tdaug.reading import read_image, read_mask

__all__ = [
    "Batch",
    "Collate",
    "DataError",
    "RoleError",
    "Sample",
    "collate",
    "datasets",
    "read_image",
    "read_mask",
    "roles",
    "to_image",
    "to_mask",
]
