"""Checks the arguments of a transform when it is built, and gives them one hashable form."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias, TypeVar

import PIL.Image
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from tdaug.geometry import Size
from tdaug.limits import MAX_PIXELS
from tdaug.ops import Fill

K = TypeVar("K")
V = TypeVar("V")

SizeLike = int | Sequence[int]
Span = float | Sequence[float]
"""A (low, high) pair, or one number that stands for a range around the neutral value."""
FillLike = float | Sequence[float] | Mapping[Any, Any] | None
InterpolationLike: TypeAlias = str | InterpolationMode | int

_TWO_MEANINGS = {
    1: "cv2.INTER_LINEAR is 'bilinear', and Pillow's LANCZOS is 'lanczos'",
    2: "cv2.INTER_CUBIC is 'bicubic', and Pillow's BILINEAR is 'bilinear'",
    3: "the nearest to cv2.INTER_AREA is 'bilinear', and Pillow's BICUBIC is 'bicubic'",
    4: "the nearest to cv2.INTER_LANCZOS4 is 'lanczos', and to Pillow's BOX 'bilinear'",
}
_KINDS: dict[Any, str] = {
    tv_tensors.Image: "image",
    tv_tensors.Video: "image",
    PIL.Image.Image: "image",
    torch.Tensor: "image",
    tv_tensors.Mask: "mask",
    tv_tensors.BoundingBoxes: "boxes",
    tv_tensors.KeyPoints: "keypoints",
}


class FrozenDict(dict[K, V]):
    """A dict that can be part of an immutable transform."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A transform cannot be changed. Build a new one.")

    __setitem__ = __delitem__ = __ior__ = update = pop = popitem = clear = setdefault = _refuse  # type: ignore[assignment]


class Arguments:
    """Each method checks one field of a transform, stores its plain form, and returns that."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def refuse(self, name: str, wanted: str, error: type[Exception] = ValueError) -> NoReturn:
        owner, given = type(self._owner).__name__, getattr(self._owner, name)
        raise error(f"{owner}: {name} has to be {wanted}, not {given!r}.")

    def store(self, name: str, value: V) -> V:
        self._owner.__dict__[name] = value
        return value

    def _values(self, name: str, value: Any, wanted: str, whole: bool = False) -> tuple[Any, ...]:
        value = value.tolist() if hasattr(value, "tolist") else value
        values = tuple(value) if isinstance(value, Sequence) else (value,)
        if not all(isinstance(v, Integral if whole else Real) for v in values):
            self.refuse(name, wanted, TypeError)
        if not values or not all(math.isfinite(v) for v in values):
            self.refuse(name, wanted)
        return tuple(int(v) if isinstance(v, Integral) else float(v) for v in values)

    def numbers(
        self, name: str, lengths: Sequence[int] = (), low: float = -math.inf,
        high: float = math.inf, whole: bool = False,
    ) -> tuple[Any, ...]:  # fmt: skip
        """A sequence of numbers. A bare number counts as one of them, and is stored bare."""
        given = getattr(self._owner, name)
        many = " or ".join(map(str, lengths)) or "any count of"
        wanted = f"{many} {'whole' if whole else 'finite'} number{'s' * (many != '1')}"
        if (low, high) != (-math.inf, math.inf):
            wanted += f" from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
        values = self._values(name, given, wanted, whole)
        if (lengths and len(values) not in lengths) or not low <= min(values) <= max(
            values
        ) <= high:
            self.refuse(name, wanted)
        self.store(name, values[0] if isinstance(given, Real) or lengths == (1,) else values)
        return values

    def number(
        self, name: str, low: float = -math.inf, high: float = math.inf, whole: bool = False
    ) -> Any:
        return self.numbers(name, (1,), low, high, whole)[0]

    def probability(self, name: str = "p") -> float:
        return self.number(name, 0, 1)

    def pair(
        self, name: str, low: float = -math.inf, high: float = math.inf, whole: bool = False
    ) -> tuple[Any, Any]:
        """An ordered (low, high) pair."""
        first, second = self.numbers(name, (2,), low, high, whole)
        if first > second:
            self.refuse(name, "in the order (low, high)")
        return first, second

    def span(
        self, name: str, centre: float = 0.0, low: float = -math.inf, high: float = math.inf
    ) -> tuple[float, float]:
        """A pair, or one number for that far either side of ``centre``, down to ``low``."""
        if not isinstance(getattr(self._owner, name), Real):
            return self.pair(name, low, high)
        reach = self.number(name, 0, high - centre)
        return max(centre - reach, low), centre + reach

    def size(self, name: str = "size") -> Size:
        """A height and a width, or one number for both."""
        sides = self.numbers(name, (1, 2), 1, whole=True)
        if sides[0] * sides[-1] > MAX_PIXELS:
            self.refuse(name, f"at most {MAX_PIXELS:,} pixels")
        return sides[0], sides[-1]

    def choice(self, name: str, choices: Sequence[Any]) -> Any:
        if getattr(self._owner, name) not in choices:
            self.refuse(name, f"one of {', '.join(map(repr, choices))}")
        return getattr(self._owner, name)

    def flag(self, name: str) -> bool:
        return self.store(name, bool(self.choice(name, (True, False, None))))

    def interpolation(self, lanczos: bool = False) -> Any:
        """The name of a filter. Nearest is always at pixel centres."""
        mode = self._owner.interpolation
        if isinstance(mode, InterpolationMode):
            mode = mode.value
        elif isinstance(mode, PIL.Image.Resampling):
            mode = mode.name.lower()
        elif mode in (2, 3) and hasattr(v2, type(self._owner).__name__):  # as it reads them
            mode = PIL.Image.Resampling(mode).name.lower()
        elif isinstance(mode, Integral) and int(mode) in _TWO_MEANINGS:
            raise ValueError(
                f"{type(self._owner).__name__}: interpolation={mode} means one filter to OpenCV "
                f"and another to Pillow. Give its name: {_TWO_MEANINGS[int(mode)]}."
            )
        elif isinstance(mode, Integral) and int(mode) == 0:  # here they agree
            mode = "nearest"
        self.store("interpolation", "nearest" if mode == "nearest-exact" else mode)
        return self.choice(
            "interpolation", ("nearest", "bilinear", "bicubic", *["lanczos"] * lanczos)
        )

    def by_kind(self, name: str) -> dict[str, Any]:
        """A dict by tv_tensor type, now keyed "image", "mask", "boxes", "keypoints", "others"."""
        found: dict[str, Any] = {}
        for kind, value in getattr(self._owner, name).items():
            word = _KINDS.get(kind, kind)
            if word not in (*_KINDS.values(), "others"):
                self.refuse(name, "keyed by tv_tensor types and 'others'")
            if kind is not torch.Tensor or word not in found:
                found[word] = tuple(value) if isinstance(value, list) else value
        return self.store(name, FrozenDict(found))

    def fill(self, name: str = "fill") -> Fill:
        """A number, one for each channel, or a dict by type. Masks take only their own entry."""
        given, mask = getattr(self._owner, name), None
        wanted = "a number, a number for each channel, or a dict of these by tv_tensor type"
        if isinstance(given, Mapping):
            kinds = self.by_kind(name)
            given, mask = kinds.get("image", kinds.get("others")), kinds.get("mask")
            mask = None if mask is None else self._values(name, mask, wanted)[0]
        elif given is not None:
            self.numbers(name)
        image = (0.0,) if given is None else tuple(map(float, self._values(name, given, wanted)))
        return Fill(image, mask)
