"""The transforms, by family. Each only draws operations: the engines carry them out."""

from tdaug.transforms.affine import RandomAffine, RandomRotation
from tdaug.transforms.base import Transform
from tdaug.transforms.colour import ColorJitter, Grayscale
from tdaug.transforms.compose import Compose, RandomApply
from tdaug.transforms.conversions import Normalize, ToDtype, ToImage
from tdaug.transforms.crops import CenterCrop, Crop, Pad, RandomCrop
from tdaug.transforms.flips import RandomHorizontalFlip, RandomVerticalFlip
from tdaug.transforms.resizes import RandomResizedCrop, Resize

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Crop",
    "Grayscale",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "Transform",
]
