"""What can be merged, and how the objects of several samples are put together."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from tdaug import roles
from tdaug.containers import retype
from tdaug.errors import RoleError
from tdaug.keys import Key
from tdaug.pipeline.layout import Content, Group, role_hint
from tdaug.pipeline.mixing.labels import named_labels
from tdaug.pipeline.pixels import take_rows
from tdaug.pipeline.scene import Scene
from tdaug.resolve import rank

Leaves = dict[Key, Any]
MAPS = (roles.Mask, roles.Depth, roles.Flow)
"""The roles that have a value for each pixel, and cannot be blended."""


def check_mergeable(
    name: str, scenes: Sequence[Scene], label: Key | None = None, pastes: bool = True
) -> None:
    """Refuse leaves that the mix ``name`` has no rule for, and partners that do not fit."""
    own, layout = scenes[0], scenes[0].layout
    for scene in scenes[1:]:
        _check_alike(name, own, scene)
    rows = {key for group in layout.groups for key in group.keys}
    labels = named_labels(layout)
    for key in layout.scope:
        role = layout.roles.get(key)
        if key == label or key in rows or isinstance(role, roles.Image | roles.Keep):
            continue
        if isinstance(role, MAPS):
            if not pastes:
                _refuse(name, key, "its values cannot be blended. CutMix can paste them")
        elif isinstance(role, roles.PerObject) and not rank(own.leaves[key]):
            if any(scene.leaves[key] != own.leaves[key] for scene in scenes):
                _refuse(name, key, "it is one value for all objects. Make it a list of them")
        elif key in labels:
            _refuse(name, key, "it would describe only one of the images")
        elif role is not None or rank(own.leaves[key]):
            _refuse(name, key, "it has neither a row for each object nor a value for each pixel")


def _refuse(name: str, key: Key, why: str) -> NoReturn:
    raise RoleError(
        f"{name} has no rule for merging {key!r}: {why}.\nRemove it, give it a role, or keep the "
        f"sample's own with {role_hint(key, 'Keep()')}."
    )


def _check_alike(name: str, own: Scene, other: Scene) -> None:
    for key in () if other.layout is own.layout else (*own.layout.scope, *other.layout.scope):
        mine, theirs = (
            "missing" if key not in scene.leaves else scene.layout.roles.get(key)
            for scene in (own, other)
        )
        matters = [role not in ("missing", None, roles.Keep()) for role in (mine, theirs)]
        if any(matters) and _plain_role(mine) != _plain_role(theirs):
            _differs(name, key, mine, theirs)
    for key in own.layout.spatial:
        role = own.layout.roles[key]
        if isinstance(role, roles.Boxes):
            forms: list[Any] = [scene.box_format(key) for scene in (own, other)]
        elif key in own.images or key in own.layout.loose:
            leaves = [scene.images.get(key, scene.leaves[key]) for scene in (own, other)]
            forms = [f"{leaf.dtype} of shape {(*leaf.size()[:-2], 'H', 'W')}" for leaf in leaves]
        else:
            continue
        if forms[0] != forms[1]:
            _differs(name, key, *forms)


def _plain_role(role: Any) -> Any:
    """Boxes may have their format in their type or in their role."""
    return roles.Boxes(None, role.normalized) if isinstance(role, roles.Boxes) else role


def _differs(name: str, key: Key, mine: Any, theirs: Any) -> NoReturn:
    raise RoleError(
        f"{name} cannot merge {key!r}, which is {mine} in the sample and {theirs} in its "
        "partner. Give both the same keys, roles and forms."
    )


def check_one_size(name: str, own: Scene, other: Scene) -> None:
    if own.size != other.size:
        raise RoleError(
            f"{name} needs one size, but {own.layout.spatial[0]!r} has {own.size} in the sample "
            f"and {other.size} in its partner. Put a resize or a crop before it."
        )


def keep_rows(leaves: Leaves, group: Group, rows: np.ndarray) -> None:
    for key in group.keys:
        leaf = leaves[key]
        if isinstance(leaf, Tensor):
            leaves[key] = retype(take_rows(leaf, rows), leaf)
        else:
            leaves[key] = [leaf[row] for row in rows.tolist()]


def merged(own: Scene, sides: Sequence[Leaves], mixed: Leaves) -> Content:
    """The sample with ``mixed`` in place of its own leaves, and the objects of all ``sides``."""
    leaves, nodes = own.leaves | mixed, own.nodes.copy()
    for group in own.layout.groups:
        for key in group.keys:
            leaves[key] = _joined(key, [side[key] for side in sides])
        for node in group.tables:
            nodes[node] = torch.Size((len(leaves[group.keys[0]]), *nodes[node][1:]))
    return Content(leaves, nodes, own.layout.carried)


def _joined(key: Key, column: list[Any]) -> Any:
    # A leaf without objects often has the wrong dtype or number of dims.
    filled = [leaf for leaf in column if (leaf.numel() if isinstance(leaf, Tensor) else leaf)]
    filled = filled or column[:1]
    if not any(isinstance(leaf, Tensor) for leaf in filled):
        return [row for leaf in filled for row in leaf]
    forms = {tuple(leaf.size()[1:]) if isinstance(leaf, Tensor) else "a list" for leaf in filled}
    if len(forms) > 1:
        raise RoleError(
            f"The rows of {key!r} differ between the samples that are mixed: "
            f"{' and '.join(sorted(map(str, forms)))}. Give them one shape."
        )
    return retype(torch.cat(filled), column[0] if isinstance(column[0], Tensor) else filled[0])
