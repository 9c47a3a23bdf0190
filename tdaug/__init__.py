"""TensorDict-native image augmentation."""

import typing as _typing

# So that `import tdaug as v2` finds them.
from torchvision.transforms import AutoAugmentPolicy as AutoAugmentPolicy
from torchvision.transforms import InterpolationMode as InterpolationMode

from tdaug import adapters, datasets, ops, presets, roles, transforms
from tdaug.adapters import pad_batch
from tdaug.config import from_config, register, to_config
from tdaug.containers import Batch, Collate, Sample, collate
from tdaug.errors import DataError, RoleError
from tdaug.images import to_image, to_mask
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.plan import Plan, Plans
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
    "Plan",
    "Plans",
    "Rng",
    "RoleError",
    "Sample",
    "adapters",
    "collate",
    "datasets",
    "from_config",
    "load",
    "ops",
    "pad_batch",
    "presets",
    "preview",
    "read_image",
    "read_mask",
    "register",
    "roles",
    "save",
    "show",
    "to_config",
    "to_image",
    "to_mask",
]
__all__ += transforms.__all__

if not _typing.TYPE_CHECKING:  # a type checker would take it to mean that every name exists

    def __getattr__(name: str) -> _typing.NoReturn:
        hint = "docs/migrating.md maps the names of torchvision and Albumentations to ours."
        if name.startswith("ToTensor"):
            hint = "Use ToImage(), and ToDtype(torch.float32, scale=True) for floats in 0..1."
        raise AttributeError(f"module 'tdaug' has no attribute {name!r}. {hint}")
