"""Errors that name our way, for a transform that is built as Albumentations would build it."""

import functools
import inspect
from typing import Any

_SIZE = "Give size=(height, width)."
_FILL = "Give fill=."
_MASK_FILL = "Declare it in the Compose: roles={'mask': ta.roles.Mask(fill=255)}."
_INSTEAD = {
    "p": "Wrap it: ta.RandomApply([transform], p=...).",
    "always_apply": "Give p=1, if it has a p.",
    "height": _SIZE,
    "width": _SIZE,
    "value": _FILL,
    "fill_value": _FILL,
    "fill_mask": _MASK_FILL,
    "mask_value": _MASK_FILL,
    "mask_interpolation": "Masks always take the nearest pixel.",
    "border_mode": "Pads have a padding_mode, by name, and warps have a constant fill.",
    "max_pixel_value": "Put ta.ToDtype(torch.float32, scale=True) before it, to divide by 255.",
    "additional_targets": "Declare each: roles={key: ta.roles.Image()} or ta.roles.Mask().",
    "bbox_params": "Declare roles={'bboxes': ta.roles.Boxes(format)}.",
    "keypoint_params": "Declare roles={'keypoints': ta.roles.Keypoints(origin='center')}.",
    "seed": "Give it to the call, as in aug(sample, seed=...), or to a dataset.",
}
_TWO_SIDES = ("AtLeastOneBBoxRandomCrop", "CenterCrop", "RandomCrop", "RandomResizedCrop", "Resize")
"""Albumentations has these with a height and then a width."""
_LEAST_SIDE = 16


def refuse_habits(kind: type) -> None:
    """Have the constructor of a transform look at how it is called. Its signature stays."""
    build, name = kind.__init__, kind.__name__  # type: ignore[misc]
    foreign = _INSTEAD.keys() - inspect.signature(kind).parameters.keys()

    @functools.wraps(build)
    def checked(self: Any, /, *args: Any, **kwargs: Any) -> None:
        for key in kwargs:
            if key in foreign and not callable(kwargs[key]):  # a view may have any name
                raise TypeError(f"{name} has no argument {key!r}. {_INSTEAD[key]}")
        if name in _TWO_SIDES and _are_sides(args[:2], name == "RandomCrop"):
            other = f", or {name}({args[0]}, padding={args[1]})" if name == "RandomCrop" else ""
            raise ValueError(
                f"{name} takes its size as one argument. Write {name}({args[:2]}){other}."
            )
        build(self, *args, **kwargs)

    kind.__init__ = checked  # type: ignore[misc]


def _are_sides(pair: tuple[Any, ...], may_pad: bool) -> bool:
    """Whether the second number is rather a width than what the constructor takes it for."""
    if len(pair) < 2 or not all(type(each) is int for each in pair):
        return False
    return pair[1] >= max(_LEAST_SIDE, pair[0] / 2 if may_pad else 0)
