"""The transforms, by family. Each only draws operations: the engines carry them out."""

from tdaug.transforms import habits
from tdaug.transforms.affine import RandomAffine, RandomPerspective, RandomRotation
from tdaug.transforms.base import Transform
from tdaug.transforms.blurs import (
    BoxBlur,
    GaussianBlur,
    MedianBlur,
    MotionBlur,
    RandomAdjustSharpness,
    Sharpen,
)
from tdaug.transforms.channels import (
    RGB,
    HueSaturationValue,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomPhotometricDistort,
    RGBShift,
)
from tdaug.transforms.colour import ColorJitter, Grayscale
from tdaug.transforms.compose import (
    Compose,
    RandomApply,
    RandomChoice,
    RandomOrder,
    SomeOf,
)
from tdaug.transforms.conversions import Normalize, ToDtype, ToImage, ToPILImage, ToPureTensor
from tdaug.transforms.crops import CenterCrop, Crop, Pad, RandomCrop, RandomShift
from tdaug.transforms.degradations import JPEG, GaussianNoise
from tdaug.transforms.distortions import ElasticTransform, GridDistortion, OpticalDistortion
from tdaug.transforms.flips import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip
from tdaug.transforms.functions import Identity, Lambda
from tdaug.transforms.guided_crops import (
    AtLeastOneBBoxRandomCrop,
    BBoxSafeRandomCrop,
    ClassBalancedCrop,
    RandomIoUCrop,
)
from tdaug.transforms.mixes import CopyPaste, CutMix, MixUp, Mosaic
from tdaug.transforms.objects import (
    ClampBoundingBoxes,
    ClampKeyPoints,
    ConvertBoundingBoxFormat,
    SanitizeBoundingBoxes,
    SanitizeKeyPoints,
    SetClampingMode,
)
from tdaug.transforms.occlusions import CoarseDropout, RandomErasing, RandomShadow
from tdaug.transforms.pads import Letterbox, PadIfNeeded, RandomZoomOut
from tdaug.transforms.policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from tdaug.transforms.recipe_steps import RandomSizeCrop, RandomStretch, TopDownCrop
from tdaug.transforms.regimes import Schedule, Views
from tdaug.transforms.reshaping import FiveCrop, TenCrop, UniformTemporalSubsample
from tdaug.transforms.resizes import (
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
    ScaleJitter,
)
from tdaug.transforms.tones import (
    CLAHE,
    RandomAutocontrast,
    RandomEqualize,
    RandomGamma,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from tdaug.transforms.whitening import LinearTransformation

__all__ = [
    "CLAHE",
    "JPEG",
    "RGB",
    "AtLeastOneBBoxRandomCrop",
    "AugMix",
    "AutoAugment",
    "BBoxSafeRandomCrop",
    "BoxBlur",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ClassBalancedCrop",
    "CoarseDropout",
    "ColorJitter",
    "Compose",
    "ConvertBoundingBoxFormat",
    "CopyPaste",
    "Crop",
    "CutMix",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "GridDistortion",
    "HueSaturationValue",
    "Identity",
    "Lambda",
    "Letterbox",
    "LinearTransformation",
    "MedianBlur",
    "MixUp",
    "Mosaic",
    "MotionBlur",
    "Normalize",
    "OpticalDistortion",
    "Pad",
    "PadIfNeeded",
    "RGBShift",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShadow",
    "RandomShift",
    "RandomShortestSize",
    "RandomSizeCrop",
    "RandomSolarize",
    "RandomStretch",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "SanitizeKeyPoints",
    "ScaleJitter",
    "Schedule",
    "SetClampingMode",
    "Sharpen",
    "SomeOf",
    "TenCrop",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "TopDownCrop",
    "Transform",
    "TrivialAugmentWide",
    "UniformTemporalSubsample",
    "Views",
]

for _name in set(__all__) - {"Transform"}:
    habits.refuse_habits(globals()[_name])
