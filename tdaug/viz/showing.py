"""``show`` and ``preview``: from samples to a grid of panels."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
from tensordict import TensorDictBase
from torch import Tensor

from tdaug import roles as role_types
from tdaug.containers import members, plain
from tdaug.errors import RoleError
from tdaug.images import to_image, to_mask
from tdaug.keys import Key, is_within, parts
from tdaug.pipeline.inputs import loose_content
from tdaug.resolve import find_roles
from tdaug.rng import Seed, key_of
from tdaug.roles import Role
from tdaug.transforms import Compose, Normalize
from tdaug.viz import colours
from tdaug.viz.marks import Bones, Classes, Marks
from tdaug.viz.panel import Panel, grid

MOST_PANELS = 256
_OWN_PANEL = (role_types.Image, role_types.Depth, role_types.Flow)


def show(
    samples: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    classes: Classes | None = None,
    skeleton: Bones | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    roles: Mapping[Key, Role] | None = None,
    titles: Sequence[str] | None = None,
    columns: int | None = None,
    size: int = 256,
) -> PIL.Image.Image:
    """Draw a sample, a batch, a list of samples or an image. A notebook shows the result inline.

    Each frame of each image, depth map and flow field gets a panel, up to 256 panels.

    Args:
        path: Where to save the picture too.
        classes: The name of each label, such as a dataset's ``classes``.
        skeleton: Pairs of joints to join. Skeletons of 17 joints are taken to be COCO's.
        mean: With ``std``, the normalisation to undo. Without them, ImageNet's and 0.5, 0.5 are
            recognised by the range of the values, and any other range is stretched to fit.
        roles: What leaves are, where the samples do not say.
        titles: A caption for each sample.
        size: The longer side of a panel, in pixels.
    """
    if (mean is None) != (std is None):
        raise ValueError("show takes mean and std together.")
    if not 16 <= size <= 2048:
        raise ValueError(f"show: size is from 16 to 2048 pixels, not {size}.")
    declared = role_types.checked(roles)
    scenes = [_marks(each, declared, classes, skeleton) for each in _each(samples)[:MOST_PANELS]]
    views = [(i, *view) for i, scene in enumerate(scenes) for view in _views(scene)][:MOST_PANELS]
    if not views:
        raise RoleError("There is no image to show. Name it 'image', or declare it with roles=.")
    scalings = {}
    for key in {key for _, key, *_ in views}:
        floats = [frame for _, k, frame, *_ in views if k == key and frame.is_floating_point()]
        if floats and floats[0].dim() == 3:
            given = mean is not None and std is not None and len(mean) in (1, len(floats[0]))
            scalings[key] = (mean, std) if given else colours.guess_scaling(floats)

    panels = []
    several = len({key for _, key, *_ in views}) > 1
    for i, key, frame, index, count in views:
        scene, role = scenes[i], scenes[i].findings[key].role
        if isinstance(role, role_types.Depth):
            pixels = colours.depth_bytes(frame, role.invalid)
        elif isinstance(role, role_types.Flow):
            pixels = colours.flow_bytes(frame)
        else:
            pixels = colours.image_bytes(frame, scalings.get(key))  # type: ignore[arg-type]
        words = [titles[i] if titles else _label(scene), ".".join(parts(key)) if several else ""]
        panels.append(Panel(pixels, size, " ".join([*words, f"[{index}]" * (count > 1)]).strip()))
        if isinstance(role, role_types.Image):
            scene.draw(panels[-1], _annotations_of(key, scene), index, count)

    each = len(views) // (views[-1][0] + 1)
    usual = each * max(4 // each, 1) if each <= 8 and len(views) <= 32 else math.isqrt(len(views))
    picture = grid(panels, columns or usual)
    if path is not None:
        picture.save(path)
    return picture


def preview(
    transform: Callable[..., Any], sample: Any, n: int = 8, *, seed: Seed = 0, **options: Any
) -> PIL.Image.Image:
    """``show``, with its options, of ``n`` draws of a transform on one sample.

    Draw ``i`` is ``transform(sample, seed=(seed, i))``.
    """
    if not 1 <= n <= MOST_PANELS:
        raise ValueError(f"preview: n is from 1 to {MOST_PANELS}, not {n}.")
    seeded = getattr(transform, "takes_seed", False)
    draws = [
        transform(sample, **({"seed": (*key_of(seed), i)} if seeded else {})) for i in range(n)
    ]
    if len(found := list({*_normalisers(transform)})) == 1 and "mean" not in options:
        options |= {
            "mean": np.ravel(found[0].mean).tolist(),
            "std": np.ravel(found[0].std).tolist(),
        }
    return show(draws, **options)


def _normalisers(transform: Any) -> Iterator[Normalize]:
    if isinstance(transform, Normalize):
        yield transform
    for step in getattr(transform, "transforms", ()):
        yield from _normalisers(step)


def _each(samples: Any) -> list[Any]:
    if isinstance(samples, TensorDictBase):
        return members(samples)
    if isinstance(samples, tuple) and len(samples) == 2 and not isinstance(samples[0], Mapping):
        return [{"image": samples[0], "target": samples[1]}]
    if isinstance(samples, list | tuple):
        return [sample for item in samples for sample in _each(item)]
    return [samples if isinstance(samples, Mapping) else {"image": to_image(samples)}]


def _marks(sample: Any, declared: Any, classes: Classes | None, skeleton: Bones | None) -> Marks:
    leaves, nodes, _ = loose_content(Compose([], roles=declared, backend="torch"), sample)
    tables = [key for key, size in nodes.items() if size]
    findings = find_roles(leaves, tables, getattr(sample, "roles", {}), declared)
    for key, (role, _, _) in findings.items():
        if isinstance(leaves[key], PIL.Image.Image) and role is not None:
            leaves[key] = (to_image if isinstance(role, role_types.Image) else to_mask)(leaves[key])
    return Marks(leaves, findings, classes, skeleton)


def _views(scene: Marks) -> Iterator[tuple[Key, Tensor, int, int]]:
    """Each frame that gets a panel, with its key, its index and the number of frames."""
    for key, (role, _, _) in scene.findings.items():
        if not isinstance(role, _OWN_PANEL):
            continue
        leaf, dims = (
            plain(scene.leaves[key]).detach(),
            2 if isinstance(role, role_types.Depth) else 3,
        )
        if leaf.dim() < dims:
            raise RoleError(f"{key!r} has shape {tuple(leaf.shape)}, too few dims for {role}.")
        leaf = leaf.movedim(-1, -3) if getattr(role, "layout", None) == "HWC" else leaf
        frames = leaf.reshape(-1, *leaf.shape[-dims:])
        for index, frame in enumerate(frames[:MOST_PANELS].cpu()):
            yield key, frame, index, len(frames)


def _label(scene: Marks) -> str:
    label = scene.leaves.get("label")
    if isinstance(label, Tensor) and not label.dim():
        return scene.name_of(label.item())
    return label if isinstance(label, str) else ""


def _annotations_of(image: Key, scene: Marks) -> list[Key]:
    """The leaves that no other image is nearer to, in the tree of keys."""
    images = [k for k, found in scene.findings.items() if isinstance(found.role, role_types.Image)]

    def shared(a: Key, b: Key) -> int:
        return sum(is_within(a, parts(b)[:depth]) for depth in range(1, len(parts(b))))

    return [k for k in scene.leaves if shared(k, image) == max(shared(k, i) for i in images)]
