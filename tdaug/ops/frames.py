"""Picks frames out of a video, and out of every leaf that has frames beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from tdaug import roles
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops.base import Edit
from tdaug.ops.edits import typed_like
from tdaug.resolve import Finding, rank
from tdaug.roles import Role

_DIMS_OF_A_FRAME = {
    roles.Mask: 2, roles.Depth: 2, roles.Flow: 3, roles.Intrinsics: 2, roles.Keypoints: 2
}  # fmt: skip


def evenly(length: int, count: int) -> list[int]:
    """``count`` indices from the first to the last, rounded down."""
    return [i * (length - 1) // max(count - 1, 1) for i in range(count)]


@dataclass(slots=True)
class PickFrames(Edit):
    """Keep ``count`` evenly spaced frames. Leaves in ``also`` have frames as their first dim."""

    count: int
    also: tuple[Key, ...]
    dims: Mapping[Key, int] | None = None

    def bound(self, leaves: Mapping[Key, Any], found: Mapping[Key, Finding], size: Size) -> Edit:
        dims = {
            key: rank(leaves[key]) - 4
            for key, finding in found.items()
            if isinstance(finding.role, roles.Image) and rank(leaves[key]) >= 4
        }
        if not dims:
            raise RoleError(
                f"UniformTemporalSubsample finds no frames among {list(found)}. Give it a "
                "[T, C, H, W] video, or a batch with a dim named 'time'."
            )
        video, before = next(iter(dims.items()))
        frames = leaves[video].size(before)
        anchored = {f.group for f in found.values() if isinstance(f.role, roles.Boxes | roles.Mask)}
        for key, (role, _, group) in found.items():
            leaf, dim = leaves[key], before + (group is not None)
            if key in self.also:
                dims[key] = 0
            elif role is None and rank(leaf) and len(leaf) == frames > 1:
                raise RoleError(
                    f"{key!r} has a row for each frame of {video!r}. Pass per_frame=[{key!r}], or "
                    f"leave it alone with roles={{{key!r}: ta.roles.Keep()}}."
                )
            elif rank(leaf) - _DIMS_OF_A_FRAME.get(type(role), rank(leaf)) > dim:  # type: ignore[arg-type]
                if leaf.size(dim) != 1:
                    dims[key] = dim
            elif isinstance(role, roles.Keypoints) and group is not None and group not in anchored:
                raise RoleError(
                    f"The first dim of {key!r} counts objects, so it has no frames. Make it "
                    f"[N, T, K, 2], or if its rows are frames pass per_frame=[{key!r}]."
                )
        for key in (*self.also, *dims):
            if (
                key not in dims
                or not rank(leaves[key])
                or _length(leaves[key], dims[key]) != frames
            ):
                raise RoleError(
                    f"{key!r} has to have the {frames} frames of {video!r} in dim "
                    f"{dims.get(key, 0)}. If it has none, leave it out by Compose(keys=)."
                )
        return replace(self, dims=dims)

    def apply(self, key: Key, leaf: Any, role: Role | None, size: Size) -> tuple[Any, Role | None]:
        if not self.dims or key not in self.dims:
            return leaf, role
        dim = self.dims[key]
        picked = evenly(_length(leaf, dim), self.count)
        if not isinstance(leaf, torch.Tensor):
            return [leaf[i] for i in picked], role
        return typed_like(torch.stack([leaf.select(dim, i) for i in picked], dim), leaf), role


def _length(leaf: Any, dim: int) -> int:
    return leaf.size(dim) if isinstance(leaf, torch.Tensor) else len(leaf)
