"""The forms in which a transform takes its input, and gives its output back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import PIL.Image
from tensordict import TensorDict, TensorDictBase, is_tensorclass
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import Sample, assemble, worker_salt
from tdaug.images import to_image
from tdaug.pipeline.batches import content_of, run_batch
from tdaug.pipeline.layout import Content
from tdaug.pipeline.routine import alone
from tdaug.resolve import find_roles
from tdaug.rng import Seed, fresh_key, key_of

_USUAL = (Sample, TensorDict)


def seed_key(seed: Seed | None) -> tuple[int | str, ...]:
    return (*fresh_key(), worker_salt()) if seed is None else key_of(seed)


def run(transform: Any, inputs: tuple[Any, ...], seed: Seed | None) -> Any:
    """Apply a transform to a TensorDict or a dict, or to torchvision's loose arguments."""
    key = seed_key(seed)
    given: Any = inputs[0] if len(inputs) == 1 else inputs
    if type(given) in _USUAL or isinstance(given, TensorDictBase) or is_tensorclass(given):
        if given.batch_size:
            return run_batch(transform, as_tensordict(given), key)
        leaves, nodes, found = alone(transform, content_of(given), key)
        return assemble(leaves, nodes, found, device=given.device)
    if (batch := gathered(transform, given)) is not given:
        result = run_batch(transform, batch, key)
    else:
        result = assemble(*alone(transform, loose_content(transform, given), key))
    return result if isinstance(given, Mapping) else unpacked(result, given)


def named_error(named: Mapping[str, Any]) -> TypeError:
    example = ", ".join(f"{name!r}: ..." for name in named)
    return TypeError(f"A transform's only keyword is seed. Pass a dict: transform({{{example}}}).")


def gathered(transform: Any, given: Any) -> Any:
    """For a transform that needs a batch, stacked ``images, labels`` as one. Else ``given``."""
    if not transform.needs_batch or isinstance(given, TensorDictBase) or is_tensorclass(given):
        return given
    leaves, nodes, _ = loose_content(transform, given)
    sizes = {leaf.shape[:1] if isinstance(leaf, Tensor) else None for leaf in leaves.values()}
    if len(sizes) != 1 or None in sizes or max(leaf.dim() for leaf in leaves.values()) < 4:
        return given
    size: Any = sizes.pop()
    return assemble(leaves, dict.fromkeys(nodes, size), {}, size)


def as_tensordict(given: Any) -> TensorDictBase:
    return given if isinstance(given, TensorDictBase) else given.to_tensordict(retain_none=True)


def _names(given: Any) -> list[str]:
    parts = given if isinstance(given, tuple | list) else (given,)
    typed = isinstance(parts[0], tv_tensors.TVTensor | Mapping) and not isinstance(
        parts[0], tv_tensors.Image | tv_tensors.Video
    )
    first = "input" if typed else "image"
    return [first, "target", *(f"target{i}" for i in range(2, len(parts)))][: len(parts)]


def loose_content(transform: Any, given: Any) -> Content:
    """A dict, a bare image, or ``(image, target, ...)`` as a sample. Arrays are HW or HWC."""
    if not isinstance(given, Mapping):
        parts = given if isinstance(given, tuple | list) else (given,)
        if not parts or not isinstance(parts[0], Tensor | PIL.Image.Image | np.ndarray | Mapping):
            raise TypeError(
                "A transform takes a TensorDict, a dict, an image, or an image and its targets, "
                f"not {type(parts[0]).__name__ if parts else 'nothing'}. "
                "To stack a list of samples, use ta.collate."
            )
        if len(parts) > 1 and all(isinstance(part, Mapping) for part in parts):
            raise TypeError("Stack a list of samples first: transform(ta.collate(samples)).")
        given = dict(zip(_names(given), parts, strict=True))
    content = content_of(given)
    arrays = {key: array for key in content.leaves if (array := _array_at(given, key)) is not None}
    if arrays:
        found = find_roles(content.leaves, (), {}, transform.options.roles)
        for key, array in arrays.items():
            role, why, _ = found[key]
            if role == roles.Image() and (why != "roles=" or _is_picture(array.shape)):
                content.leaves[key] = to_image(array)
    return content


def _is_picture(shape: tuple[int, ...]) -> bool:
    """Whether an array is plainly HW or HWC. Any other that is declared an image is CHW."""
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4 < min(shape[:2]))


def _array_at(given: Any, key: Any) -> np.ndarray | None:
    for part in (key,) if isinstance(key, str) else key:
        given = given.get(part) if isinstance(given, dict) else None
    return given if isinstance(given, np.ndarray) and given.ndim > 1 else None


def unpacked(sample: Sample, given: Any) -> Any:
    """The output in the form of loose arguments."""
    keys = list(sample.keys())
    if "plan" in keys or _names(given)[0] not in keys:
        raise TypeError(
            f"The result has the keys {keys}, for which loose arguments leave no place. Give the "
            "transform a dict or a TensorDict, as in transform({'image': image})."
        )
    if not isinstance(given, tuple | list):
        return sample[_names(given)[0]]
    parts = [_as_given(sample[name], part) for name, part in zip(_names(given), given, strict=True)]
    return parts if isinstance(given, list) else tuple(parts)


def _as_given(new: Any, old: Any) -> Any:
    if isinstance(old, dict):
        keys = [*(key for key in old if key in new.keys()), *(new.keys() - old.keys())]  # noqa: SIM118
        return {key: _as_given(new[key], old.get(key)) for key in keys}
    if isinstance(old, int | float) and isinstance(new, Tensor) and not new.dim():
        return old if new == old else new.item()
    return new
