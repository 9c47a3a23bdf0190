"""Takes predictions from the end of a plan back to the image that it began with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import retype, untyped
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops import Effect, Warp
from tdaug.pipeline.calling import moves_pixels
from tdaug.pipeline.canvas import split
from tdaug.pipeline.layout import Content, layout_of, role_hint
from tdaug.pipeline.mixing.parts import Mixed
from tdaug.pipeline.options import DEFAULT, Options
from tdaug.pipeline.steps import Called, Fused, Step, job_of, settings_of
from tdaug.pipeline.views import Viewed
from tdaug.roles import Role

_CANVAS = "the plan's output"
"""The key of an empty mask that gives the canvas to predictions that do not know it."""


def inverted(
    steps: Sequence[Step], content: Content, known: Mapping[Key, Role],
    declared: Mapping[Key, Role], ignore_callables: bool,
) -> Content:  # fmt: skip
    """``known`` are roles from the plan's own time, and ``declared`` the caller's."""
    moving = _moving(steps, ignore_callables)
    carried = {
        key: role
        for key, role in known.items()
        if key in content.leaves
        and not isinstance(role, roles.Keep | roles.Image)
        and not isinstance(content.leaves[key], tv_tensors.BoundingBoxes)
    }
    content = content._replace(roles={**carried, **content.roles})
    if declared:
        content = job_of(
            [Fused(*settings_of(Options(declared)), (0, 0), 0, ()).part()], content
        ).run()
    _check_scopes(moving, content)
    for _, group in groupby(reversed(moving), lambda step: step.options.keys):
        content = _undo(list(group), content)
    return content


def _moving(steps: Sequence[Step], ignore_callables: bool) -> list[Fused]:
    moving = []
    for step in steps:
        if isinstance(step, Mixed):
            raise ValueError(
                f"This plan has no inverse, because it mixes several images: {step.op}. Predict "
                "through a pipeline without mixes."
            )
        if isinstance(step, Viewed):
            raise ValueError(
                "This plan makes several views. Choose one, as in "
                f"plan.view({step.views[0][0]!r}).invert(predictions)."
            )
        if isinstance(step, Called):
            moves = moves_pixels(step.function)
            if moves or (moves is None and not ignore_callables):
                raise ValueError(
                    f"This plan has no known inverse, because {step.function!r} may move pixels. "
                    "Use one of our transforms in its place. If it moves none, pass "
                    "ignore_callables=True."
                )
        if isinstance(step, Fused) and (warps := split(list(step.ops))[0]):
            if bend := next((move for move in warps if not isinstance(move, Warp)), None):
                raise ValueError(
                    f"This plan has no inverse, because no matrix describes {bend!r}. Predict "
                    "through a pipeline without distortions."
                )
            moving.append(replace(step, ops=tuple(warps)))
    return moving


def _check_scopes(moving: list[Fused], content: Content) -> None:
    scoped = [step.options for step in moving if step.options.keys]
    with untyped():
        spatial = layout_of(content, DEFAULT).spatial if scoped else ()
    for key in spatial:
        if not any(options.covers(key) for options in scoped):
            raise RoleError(
                f"The plan moves only {list(scoped[0].keys[-1])} in one of its steps, and {key!r} "
                "is not among those. Put predictions under the key that they were made from."
            )


def _undo(steps: list[Fused], content: Content) -> Content:
    """Undo steps of one scope, given last first, in one resample."""
    warps: list[Warp] = []
    for step in steps:
        forth: Any = step.ops
        sizes = [step.size, *(warp.size for warp in forth)]
        warps += reversed([_inverse(warp, size) for warp, size in zip(forth, sizes, strict=False)])
    size, scope = _end_of(steps[0]), steps[0].options
    leaves = {key: leaf for key, leaf in content.leaves.items() if scope.covers(key)}
    if not leaves:
        return content
    found = {key: role for key, role in content.roles.items() if key in leaves}
    with untyped():
        maps = _maps(Content(leaves, content.nodes, found), size)
    flat = [key for key, role in maps.items() if role == roles.Image() and leaves[key].dim() == 2]
    leaves |= {key: retype(leaves[key][None], leaves[key]) for key in flat}
    leaves = {_CANVAS: torch.empty(0, *size, dtype=torch.uint8, device="cpu"), **leaves}
    found |= {**maps, _CANVAS: roles.Mask(per_object=False)}

    # Rows are never dropped, so that each answer still belongs to its query.
    mirrors = sum(warp.matrix.determinant < 0 for warp in warps) % 2
    back = Fused((), steps[0].engine, size, Effect.MOVES | Effect.MIRRORS * mirrors, tuple(warps))
    result = job_of([back.part()], Content(leaves, content.nodes, found)).run()
    leaves = content.leaves | result.leaves
    leaves |= {key: retype(leaves[key][0], leaves[key]) for key in flat}
    del leaves[_CANVAS]
    return Content(leaves, content.nodes, content.roles)


def _end_of(step: Fused) -> Size:
    return step.ops[-1].size  # type: ignore[attr-defined]


def _inverse(warp: Warp, size: Size) -> Warp:
    if warp.matrix == Warp.resize(size, warp.size).matrix:
        return Warp.resize(warp.size, size)
    return Warp(warp.matrix.inverse(), size)


def _maps(content: Content, size: Size) -> dict[Key, Role]:
    """Roles for the tensors without one that have a value for each pixel: scores, or ids."""
    layout = layout_of(content, DEFAULT)
    for key in layout.spatial:
        leaf = content.leaves[key]
        has_pixels = isinstance(layout.roles[key], roles.Mask) and isinstance(leaf, Tensor)
        found = leaf.size()[-2:] if has_pixels else getattr(leaf, "canvas_size", size)
        if tuple(found) != size:
            raise RoleError(
                f"{key!r} has {'size' if has_pixels else 'canvas_size'} {tuple(found)}, but the "
                f"plan's output has {size}. First undo what came after the plan, such as the "
                "padding of ta.pad_batch."
            )
    maps: dict[Key, Role] = {}
    by_name = (key for g in layout.groups for key in g.fields if key not in content.roles)
    planes = [key for key in by_name if getattr(content.leaves[key], "shape", ())[1:][-2:] == size]
    for key in (*layout.suspects, *planes):  # "scores" may be a map for each object
        if not isinstance(leaf := content.leaves[key], Tensor):
            continue
        if leaf.size()[-2:] == size:
            maps[key] = roles.Image() if leaf.is_floating_point() else roles.Mask()
        elif leaf.dim() > 2:
            raise RoleError(
                f"{key!r} has shape {tuple(leaf.size())}, but the plan's output is {size[0]} x "
                f"{size[1]}. Resize a map to that first, or declare {role_hint(key, 'Keep()')}."
            )
    if not (maps or layout.spatial):
        raise RoleError(
            f"There is nothing to invert among {list(content.leaves)}. Name predictions 'boxes', "
            f"'keypoints' or 'masks', or give maps of {size[0]} x {size[1]}."
        )
    return maps
