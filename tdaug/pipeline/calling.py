"""Runs a callable that is not one of our transforms, such as a function or torchvision's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import assemble, flatten, plain, retype, untyped
from tdaug.errors import RoleError
from tdaug.keys import Key, is_within
from tdaug.ops import Effect
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.layout import Content, Layout, layout_of
from tdaug.pipeline.options import Options
from tdaug.pipeline.scene import Scene
from tdaug.resolve import rank

_TYPES: dict[type, Any] = {
    roles.Image: tv_tensors.Image | tv_tensors.Video,
    roles.Mask: tv_tensors.Mask,
    roles.Boxes: tv_tensors.BoundingBoxes,
    roles.Keypoints: tv_tensors.KeyPoints,
}


@dataclass(slots=True)
class Call:
    """A callable on a Sample, with the seed that torch's generator has while it runs."""

    function: Callable[[Any], Any]
    seed: int
    options: Options

    def culprit(self, effect: int) -> str:
        return f"torchvision's {_name(self.function)}"

    def apply(self, content: Content, borrowed: set[int]) -> Content:
        """``borrowed`` are the ids of the caller's own tensors, which must not be changed."""
        with untyped():
            layout = layout_of(content, self.options)
            given = {key: content.leaves[key] for key in layout.scope}
            given |= {key: copied(leaf) for key, leaf in given.items() if id(leaf) in borrowed}
        bare = []
        if is_torchvision := _is_torchvision(self.function):
            moves = moves_pixels(self.function)
            _check_torchvision(self.function, moves, layout, given)
            if moves:
                needs = Needs()
                needs.add(self, Effect.MOVES)
                with untyped():
                    Scene(content, self.options).check(needs)
            bare = [key for key in layout.images if type(given[key]) is Tensor]
            given.update({key: given[key].as_subclass(tv_tensors.Image) for key in bare})
        nodes = content.nodes if not self.options.keys else nodes_of(given, content.nodes)
        sample = assemble(given, nodes, {k: r for k, r in layout.carried.items() if k in given})

        state = torch.default_generator.get_state()
        torch.default_generator.manual_seed(self.seed)
        try:
            result = self.function(sample)
        finally:
            torch.default_generator.set_state(state)
        if not isinstance(result, Mapping) or getattr(result, "batch_size", None):
            raise TypeError(
                f"{self.function!r} returned {type(result).__name__}. A step of a pipeline takes "
                "one sample, and returns it as a TensorDict without batch dims or as a dict."
            )
        leaves, new_nodes = flatten(result)
        if is_torchvision:
            _check_rows(self.function, layout, leaves)
        leaves.update({key: plain(leaves[key]) for key in bare if key in leaves})
        kept = {
            key: role
            for key, role in layout.carried.items()
            if key not in given
            or type(leaves.get(key)) in (Tensor, list, type(content.leaves[key]))
        }
        outside = {key: leaf for key, leaf in content.leaves.items() if key not in given}
        leaves, new_nodes = outside | leaves, nodes_of(outside, content.nodes) | new_nodes
        found = {**kept, **getattr(result, "roles", {})}
        return Content(leaves, new_nodes, {key: found[key] for key in leaves if key in found})


def copied(leaf: Any) -> Any:
    """A leaf that a callable may write to."""
    if isinstance(leaf, Tensor):
        return retype(leaf.clone(), leaf)
    return leaf.copy() if isinstance(leaf, list) else leaf


def nodes_of(leaves: Mapping[Key, Any], nodes: dict[Key, torch.Size]) -> dict[Key, torch.Size]:
    return {n: size for n, size in nodes.items() if any(is_within(key, n) for key in leaves)}


def _check_torchvision(
    transform: Any, moves: bool | None, layout: Layout, leaves: Mapping[Key, Any]
) -> None:
    """torchvision knows leaves by their types alone, so refuse where that loses a role."""
    for key in layout.spatial:
        leaf, role = leaves[key], layout.roles[key]
        if isinstance(role, roles.Image):
            mistaken = role.layout == "HWC" or isinstance(leaf, tv_tensors.Mask)
        else:
            understood = isinstance(leaf, _TYPES.get(type(role), ())) and role in (
                roles.Boxes(), roles.Boxes(getattr(leaf, "format", None)), roles.Keypoints(),
                roles.Keypoints("same"), *(roles.Mask(0, each) for each in (None, False, True)),
            )  # fmt: skip
            mistaken = not understood and (moves or isinstance(leaf, _TYPES[roles.Image]))
        if mistaken:
            raise RoleError(
                f"torchvision's {_name(transform)} does not know that {key!r} is {role!r}, and "
                f"would leave it behind or get it wrong. Use ta.{_name(transform)}, which takes "
                "the same arguments."
            )


def _check_rows(transform: Any, layout: Layout, leaves: Mapping[Key, Any]) -> None:
    """torchvision drops the rows of boxes, masks and labels, and of nothing else."""
    for group in layout.groups:
        counts = {key: len(leaves[key]) for key in group.keys if rank(leaves.get(key))}
        if len(set(counts.values())) > 1:
            raise RoleError(
                f"torchvision's {_name(transform)} has dropped objects from only some leaves, "
                f"which now have {counts} rows. Use ta.{_name(transform)}, which keeps all in step."
            )


def moves_pixels(function: Any) -> bool | None:
    """Whether a callable does, or None if that is unknown. Of torchvision's, the module tells."""
    parts = _parts(function)
    if any(_torchvision_module(part).endswith(("._geometry", "._auto_augment")) for part in parts):
        return True
    known = all(type(part).__module__.startswith("torchvision.transforms.v2.") for part in parts)
    return False if known and not any(hasattr(part, "lambd") for part in parts) else None


def _torchvision_class(part: Any) -> type | None:
    """The transform of torchvision's that it is, or that its class derives from."""
    for kind in type(part).__mro__:
        is_base = kind.__name__ == "Transform" or kind.__name__.startswith("_")
        if kind.__module__.startswith("torchvision.") and not is_base:
            return kind
    return None


def _is_torchvision(function: Any) -> bool:
    """Any other callable that holds such a transform may give it whatever it likes."""
    if isinstance(function, torch.nn.Sequential):
        return any(map(_is_torchvision, function))
    return _torchvision_class(function) is not None


def _torchvision_module(part: Any) -> str:
    return kind.__module__ if (kind := _torchvision_class(part)) else ""


def _name(transform: Any) -> str:
    kinds = filter(None, map(_torchvision_class, _parts(transform)))
    return next(kinds, type(transform)).__name__


def _parts(transform: Any) -> list[Any]:
    is_chain = isinstance(transform, torch.nn.Sequential)
    inner = transform if is_chain else getattr(transform, "transforms", ())
    return [transform, *(part for child in inner for part in _parts(child))]
