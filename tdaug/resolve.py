"""Finds the role and the object group of each leaf. It refuses nothing: the pipeline does that."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import PIL.Image
from torchvision import tv_tensors

from tdaug import roles
from tdaug.keys import Key, is_within, name_of, parent_of, parts
from tdaug.roles import Role

_BY_TYPE: tuple[tuple[type, Role], ...] = (
    (tv_tensors.Image, roles.Image()),
    (tv_tensors.Video, roles.Image()),
    (tv_tensors.Mask, roles.Mask()),
    (tv_tensors.BoundingBoxes, roles.Boxes()),
    (tv_tensors.KeyPoints, roles.Keypoints()),
)
_BY_NAME: dict[str, Role] = {
    **dict.fromkeys(("image", "img", "pixels", "video"), roles.Image()),
    **dict.fromkeys(("mask", "masks"), roles.Mask()),
    **dict.fromkeys(("boxes", "bboxes", "box", "bbox"), roles.Boxes()),
    "keypoints": roles.Keypoints(),
    "depth": roles.Depth(),
    "flow": roles.Flow(),
    "intrinsics": roles.Intrinsics(),
    **dict.fromkeys(("image_id", "orig_size", "index"), roles.Keep()),
}
_OBJECT_FIELDS = frozenset(("labels", "scores", "iscrowd", "difficult", "track_ids", "area"))


class Finding(NamedTuple):
    role: Role | None
    """None for a leaf that nothing speaks for, which is left untouched."""
    why: str
    group: Key | None = None
    """The node whose objects the leaf has a row for; ``()`` is the top level."""


def rank(leaf: Any) -> int:
    """The number of dims of a leaf. A list has one; strings and other objects have none."""
    return 1 if isinstance(leaf, list | tuple) else getattr(leaf, "ndim", 0)


def find_roles(
    leaves: Mapping[Key, Any],
    tables: Collection[Key],
    carried: Mapping[Key, Role],
    declared: Mapping[Key, Role],
    batch_dims: int = 0,
) -> dict[Key, Finding]:
    """A finding for each leaf, from types, names and numbers of dims, and never from lengths.

    ``tables`` are the nested nodes with a batch dim of their own, such as ``[N]`` objects.
    The first ``batch_dims`` dims of each leaf belong to the batch.
    """
    own = {key: _own_role(key, leaf, carried, declared) for key, leaf in leaves.items()}
    tables = [
        table
        for table in sorted(tables, key=lambda node: len(parts(node)))
        if any(
            isinstance(role, roles.Boxes | roles.Mask) and is_within(key, table)
            for key, (role, _) in own.items()
        )
    ]
    found = {}
    for key, (role, why) in own.items():
        table = next((table for table in tables if is_within(key, table)), None)
        dims = rank(leaves[key]) - batch_dims
        if isinstance(role, roles.Mask) and role.per_object is None:
            role = _settle_mask(role, name_of(key), dims, in_table=table is not None)
        if table is not None:
            if role is None or isinstance(role, roles.Keep):
                role, why = roles.PerObject(), "in a node of objects"
            found[key] = Finding(role, why, table)
        else:
            found[key] = Finding(role, why, parent_of(key) if _has_rows(role, dims) else None)

    groups = {
        finding.group
        for finding in found.values()
        if isinstance(finding.role, roles.Boxes | roles.Mask | roles.Keypoints)
    }
    for key, finding in found.items():
        if finding.role is not None:
            continue
        if rank(leaves[key]) <= batch_dims:
            found[key] = Finding(None, "a scalar or a string")
        elif name_of(key) in _OBJECT_FIELDS and parent_of(key) in groups:
            found[key] = Finding(roles.PerObject(), "its name", parent_of(key))
    return found


def _own_role(
    key: Key, leaf: Any, carried: Mapping[Key, Role], declared: Mapping[Key, Role]
) -> tuple[Role | None, str]:
    if key in declared:
        return declared[key], "roles="
    if key in carried:
        return carried[key], "carried by the sample"
    for kind, role in _BY_TYPE:
        if isinstance(leaf, kind):
            return role, "its type"
    if name_of(key) in _BY_NAME and not (leaf is None or isinstance(leaf, str | int | float)):
        return _BY_NAME[name_of(key)], "its name"
    # A single-band picture could as well be a mask.
    if isinstance(leaf, PIL.Image.Image) and len(leaf.getbands()) > 1:
        return roles.Image(), "its type"
    return None, "nothing declares it"


def _settle_mask(role: roles.Mask, name: str, dims: int, in_table: bool) -> roles.Mask:
    if in_table or (name == "masks" and dims > 2):
        return replace(role, per_object=True)
    if name == "mask" or dims <= 2:
        return replace(role, per_object=False)
    return role


def _has_rows(role: Role | None, dims: int) -> bool:
    if isinstance(role, roles.Mask):
        return bool(role.per_object)
    if isinstance(role, roles.Keypoints):
        return dims >= 3
    return isinstance(role, roles.Boxes | roles.PerObject)
