"""Everything that is refused about a sample's structure, before any step runs."""

from collections.abc import Mapping
from typing import Any

import PIL.Image
import torch
from torchvision import tv_tensors

from tdaug import roles
from tdaug.errors import RoleError, nothing_to_transform
from tdaug.keys import Key, is_within, name_of, parent_of
from tdaug.ops import Effect
from tdaug.pipeline.layout import Group, Layout, role_hint
from tdaug.pipeline.options import Options
from tdaug.resolve import rank

_ON_IMAGES = Effect.COLOURS | Effect.NORMALISES | Effect.CONVERTS
_ON_ANNOTATIONS = Effect.MOVES | Effect.SELECTS | Effect.EDITS
_LEAST_DIMS = {
    roles.Image: (3, "[..., C, H, W]. For one channel, add a dim: image[None]"),
    roles.Mask: (2, "[..., H, W]"),
    roles.Depth: (2, "[..., H, W]"),
    roles.Flow: (3, "[..., 2, H, W]"),
    roles.Keypoints: (1, "[..., 2] or [..., 3]"),
    roles.Intrinsics: (2, "[..., 3, 3]"),
}


class Needs:
    """What a run of steps may do, and the first step that may do each thing."""

    __slots__ = ("effects", "late_colour", "steps")

    def __init__(self) -> None:
        self.effects = 0
        self.steps: list[tuple[int, Any]] = []
        self.late_colour: Any = None

    def add(self, step: Any, effects: int) -> None:
        self.effects |= effects
        self.steps.append((effects, step))

    def add_in_order(self, step: Any, effects: int) -> None:
        if effects & Effect.COLOURS and self.effects & Effect.NORMALISES:
            self.late_colour = self.late_colour or step
        self.effects |= effects
        self.steps.append((effects, step))

    def who(self, effect: int) -> str:
        step = next(step for effects, step in self.steps if effects & effect)
        return step.culprit(effect)


def check_roles_match(unmatched: set[Key], leaves: Mapping[Key, Any]) -> None:
    if unmatched:
        raise RoleError(
            f"roles= names {min(unmatched, key=str)!r}, which the sample does not have. Its keys "
            f"are {list(leaves)}. A nested key is a tuple, such as ('target', 'boxes')."
        )


def after_normalize(key: Key, step: str) -> RoleError:
    return RoleError(
        f"{step} comes after Normalize, where {key!r} no longer lies in 0..1. "
        "Put Normalize after the colour steps."
    )


def check_structure(
    layout: Layout, leaves: Mapping[Key, Any], options: Options, needs: Needs
) -> None:
    """Refuse a layout that is ambiguous for steps with these effects."""
    effects = needs.effects & ~Effect.COPIES
    for node in (node for keys in options.keys for node in keys):
        if not any(is_within(key, node) for key in leaves):
            raise RoleError(f"keys= names {node!r}, but the sample's keys are {list(leaves)}.")
    for key in layout.scope:
        if isinstance(leaves[key], PIL.Image.Image) and key not in layout.roles:
            raise RoleError(
                f"{key!r} is a one-channel picture, which could be an image or a mask. Say which: "
                f"{role_hint(key, 'Mask()')} or ta.roles.Image()."
            )
    moves = effects & Effect.MOVES
    if not (layout.images or (layout.spatial and (moves or not effects & _ON_IMAGES))) and effects:
        raise nothing_to_transform(layout.scope)
    placed = effects & _ON_ANNOTATIONS
    for key in layout.spatial if placed else layout.images:
        _check_leaf(key, leaves[key], layout.roles[key], needs)
    if effects & (Effect.DROPS | Effect.SELECTS):
        for group in layout.groups:
            _check_siblings(group, layout, leaves, needs)
    if placed:
        for key in (key for key in layout.suspects if isinstance(leaves[key], torch.Tensor)):
            if role := suggested_role(key):
                raise undeclared(key, "is named like an annotation", role, needs)
    if moves:
        for group in layout.groups:
            if left := [
                k for k in group.boxes + group.masks + group.points if k not in layout.scope
            ]:
                raise RoleError(
                    f"keys= leaves out {left[0]!r}, but takes in other parts of the same objects. "
                    "List them all, or none."
                )


def suggested_role(key: Key) -> str | None:
    """The role to declare for a key that is named like an annotation."""
    name = name_of(key).lower()
    if "box" in name:
        return "Boxes(format='XYXY')"
    return "Keypoints()" if "keypoint" in name else None


def undeclared(key: Key, reason: str, role: str, needs: Needs) -> RoleError:
    return RoleError(
        f"{key!r} {reason}, and {needs.who(_ON_ANNOTATIONS)} would leave it behind.\n"
        f"Say what it is: {role_hint(key, role)}, another role, or ta.roles.Keep()."
    )


def _check_leaf(key: Key, leaf: Any, role: roles.Role, needs: Needs) -> None:
    name = type(role).__name__
    if not isinstance(leaf, torch.Tensor):
        raise RoleError(
            f"{key!r} has the role {name}, but is a {type(leaf).__name__}. Make it one tensor, "
            f"or leave it alone with {role_hint(key, 'Keep()')}."
        )
    dims, shape = _LEAST_DIMS.get(type(role), (0, ""))
    if isinstance(role, roles.Mask) and role.per_object:
        dims, shape = 3, "[N, H, W]"
    if leaf.dim() < dims:
        raise RoleError(
            f"{key!r} has shape {tuple(leaf.size())}, but the role {name} needs {shape}. "
            f"If it is something else, say so: {role_hint(key, 'Keep()')}."
        )
    if isinstance(role, roles.Boxes) and not (
        role.format or isinstance(leaf, tv_tensors.BoundingBoxes)
    ):
        raise RoleError(
            f"{key!r} is a plain tensor, so its box format is unknown. Wrap it in "
            f"tv_tensors.BoundingBoxes, or declare {role_hint(key, 'Boxes(format=...)')}.\n"
            "If it was BoundingBoxes before torch.stack, which strips types from plain "
            "TensorDicts, stack with ta.collate or make each sample a ta.Sample."
        )
    swaps = needs.effects & Effect.MIRRORS and (leaf.dim() >= 3 or needs.effects & Effect.POSES)
    if swaps and isinstance(role, roles.Keypoints) and role.flip is None:
        raise RoleError(
            f"{key!r} holds skeletons, and {needs.who(Effect.MIRRORS)} can mirror them. Say which "
            f"joints swap: {role_hint(key, 'Keypoints(flip=ta.roles.COCO_FLIP)')}, or flip='same'."
        )
    if needs.effects & Effect.BENDS and isinstance(role, roles.Intrinsics):
        raise RoleError(
            f"No camera matrix describes what {needs.who(Effect.BENDS)} does, so {key!r} cannot "
            f"follow it. Remove that step, or declare {role_hint(key, 'Keep()')}."
        )


def _check_siblings(group: Group, layout: Layout, leaves: Mapping[Key, Any], needs: Needs) -> None:
    anchors = group.boxes + group.masks + (group.points if needs.effects & Effect.SELECTS else [])
    if not anchors:
        return
    for key, (role, _, _) in layout.findings.items():
        # A nested node with a batch dim of its own is as much a sibling as a tensor is.
        holders = (key, *(table for table in layout.tables if is_within(key, table)))
        if group.node not in map(parent_of, holders) or layout.findings[key].group is not None:
            continue
        if role is None and rank(leaves[key]):
            fix = f"{role_hint(key, 'PerObject()')} or ta.roles.Keep()"
        elif isinstance(role, roles.Mask) and role.per_object is None:
            fix = f"{role_hint(key, 'Mask(per_object=True)')} or per_object=False"
        else:
            continue
        raise RoleError(
            f"{key!r} sits beside {anchors[0]!r}, and "
            f"{needs.who(Effect.DROPS | Effect.SELECTS)} can drop objects.\nSay what it is: {fix}."
        )
