"""The transforms, by family. Each only draws operations: the engines carry them out."""

from tdaug.transforms.affine import RandomAffine, RandomPerspective, RandomRotation
from tdaug.transforms.base import Transform
from tdaug.transforms.colour import ColorJitter, Grayscale
from tdaug.transforms.compose import (
    Compose,
    Identity,
    RandomApply,
    RandomChoice,
    RandomOrder,
    SomeOf,
)
from tdaug.transforms.conversions import Normalize, ToDtype, ToImage
from tdaug.transforms.crops import CenterCrop, Crop, Pad, RandomCrop, RandomShift
from tdaug.transforms.distortions import ElasticTransform, GridDistortion, OpticalDistortion
from tdaug.transforms.flips import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip
from tdaug.transforms.guided_crops import (
    AtLeastOneBBoxRandomCrop,
    BBoxSafeRandomCrop,
    ClassBalancedCrop,
    RandomIoUCrop,
)
from tdaug.transforms.objects import (
    ClampBoundingBoxes,
    ClampKeyPoints,
    ConvertBoundingBoxFormat,
    SanitizeBoundingBoxes,
    SanitizeKeyPoints,
    SetClampingMode,
)
from tdaug.transforms.pads import Letterbox, PadIfNeeded, RandomZoomOut
from tdaug.transforms.resizes import (
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
    ScaleJitter,
)

__all__ = [
    "AtLeastOneBBoxRandomCrop",
    "BBoxSafeRandomCrop",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ClassBalancedCrop",
    "ColorJitter",
    "Compose",
    "ConvertBoundingBoxFormat",
    "Crop",
    "ElasticTransform",
    "Grayscale",
    "GridDistortion",
    "Identity",
    "Letterbox",
    "Normalize",
    "OpticalDistortion",
    "Pad",
    "PadIfNeeded",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShift",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "SanitizeKeyPoints",
    "ScaleJitter",
    "SetClampingMode",
    "SomeOf",
    "ToDtype",
    "ToImage",
    "Transform",
]
