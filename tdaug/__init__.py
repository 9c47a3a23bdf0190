"""TensorDict-native image augmentation."""

from tdaug import datasets, ops, roles, transforms
from tdaug.containers import Batch, Collate, Sample, collate
from tdaug.errors import DataError, RoleError
from tdaug.images import to_image, to_mask
from tdaug.pipeline.canvas import Canvas
from tdaug.reading import read_image, read_mask
from tdaug.rng import Rng
from tdaug.store import load, save
from tdaug.transforms import *  # noqa: F403
from tdaug.viz import preview, show

__all__ = [
    "Batch",
    "Canvas",
    "Collate",
    "DataError",
    "Rng",
    "RoleError",
    "Sample",
    "collate",
    "datasets",
    "load",
    "ops",
    "preview",
    "read_image",
    "read_mask",
    "roles",
    "save",
    "show",
    "to_image",
    "to_mask",
]
__all__ += transforms.__all__
