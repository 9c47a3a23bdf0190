"""From a batch to the inputs of detection models, and from their outputs to predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchvision import tv_tensors

from tdaug import roles
from tdaug.containers import Batch, Sample, assemble, collate, members, plain, restack, untyped
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.keys import Key, name_of
from tdaug.ops import Effect
from tdaug.pipeline.batches import content_of
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.options import DEFAULT
from tdaug.pipeline.scene import Scene
from tdaug.transforms import ConvertBoundingBoxFormat, PadIfNeeded
from tdaug.transforms.arguments import FillLike, SizeLike

__all__ = ["from_detr", "pad_batch", "to_detr", "to_torchvision"]

PIXEL_MASK = "pixel_mask"
_PIXELS = ConvertBoundingBoxFormat("XYXY", normalized=False)
_CENTRES = ConvertBoundingBoxFormat("CXCYWH", normalized=False)
_MOVING = PadIfNeeded(1)


def _samples(batch: Any) -> list[Sample]:
    return members(collate(batch))


def _scene(sample: Sample) -> Scene:
    needs = Needs()
    needs.add(_MOVING, Effect.MOVES)
    with untyped():
        scene = Scene(content_of(sample), DEFAULT)
        scene.check(needs)
    return scene


def pad_batch(
    batch: Any, size: SizeLike | None = None, multiple: int = 1, fill: FillLike = 0
) -> Batch:
    """Pad every sample at the bottom and right to one size, and add a bool ``pixel_mask``.

    The size is ``size``, or else the largest height and width, rounded up to ``multiple``.
    Annotations follow. The mask is True on the pixels that were there before.
    """
    batch = collate(batch)
    scenes = [_scene(sample) for sample in members(batch)]
    if not scenes:
        return batch
    height, width = (max(sides) for sides in zip(*(scene.size for scene in scenes), strict=True))
    wanted = (height, width) if size is None else (size,) if isinstance(size, int) else size
    pad = PadIfNeeded(wanted[0], wanted[-1], multiple, multiple, "top_left", fill)
    if height > wanted[0] or width > wanted[-1]:
        raise ValueError(
            f"pad_batch cannot fit images of up to {height} x {width} into size={size}. Resize "
            "them first, or leave size out."
        )
    # The mask is no Mask while it is padded, as it must not take the fill that is meant for those.
    samples = []
    for scene in scenes:
        like = scene.leaves[scene.layout.spatial[0]]
        shown = scene.leaves.get(PIXEL_MASK)
        shown = plain(like).new_ones(scene.size, dtype=torch.bool) if shown is None else shown
        found = {**scene.layout.carried, PIXEL_MASK: roles.Depth()}
        samples.append(assemble({**scene.leaves, PIXEL_MASK: shown}, scene.nodes, found))
    padded = [content_of(sample) for sample in members(pad(restack(samples, batch), seed=0))]
    marked: dict[Key, roles.Role] = {PIXEL_MASK: roles.Mask(per_object=False)}
    return restack([assemble(c.leaves, c.nodes, {**c.roles, **marked}) for c in padded], batch)


def _image(scene: Scene) -> Tensor:
    if len(scene.images) != 1:
        raise RoleError(
            f"A detector takes one image, and the sample has {list(scene.images)}. Choose with "
            "batch.select(...) or batch.exclude(...)."
        )
    [(key, image)] = scene.images.items()
    if not image.is_floating_point() or image.dim() != 3:
        raise RoleError(
            f"A detector takes float [C, H, W] images, and {key!r} is {image.dtype} of shape "
            f"{tuple(image.shape)}. End the pipeline with ToDtype(torch.float32, scale=True)."
        )
    return image.as_subclass(Tensor)


def _objects(sample: Sample, convert: ConvertBoundingBoxFormat) -> dict[str, Any]:
    """The sample's one group of objects, under the names that models use. It may have none."""
    groups = _scene(sample).layout.groups
    if not groups:
        return {}
    if len(groups) > 1 or not groups[0].boxes:
        raise RoleError(
            "A detector takes one group of objects with boxes, and the sample has "
            f"{[group.keys for group in groups]}. Choose with batch.exclude(...)."
        )
    group, leaves = groups[0], content_of(convert(sample, seed=0)).leaves
    names: dict[Key, str] = {key: name_of(key) for key in group.keys}
    for name, keys in (("boxes", group.boxes), ("masks", group.masks), ("keypoints", group.points)):
        names |= dict.fromkeys(keys[:1], name)
    found = {name: plain(leaves[k]) for k, name in names.items() if isinstance(leaves[k], Tensor)}
    if "labels" not in found:
        raise RoleError(f"A detector needs a tensor 'labels' beside {group.boxes[0]!r}.")
    found |= {"boxes": found["boxes"].reshape(-1, 4).float(), "labels": found["labels"].long()}
    return found | ({"image_id": leaves["image_id"]} if "image_id" in leaves else {})


def to_torchvision(batch: Any) -> tuple[list[Tensor], list[dict[str, Any]]]:
    """``images, targets`` for torchvision's detection models, which normalise by themselves."""
    samples = _samples(batch)
    targets = [_objects(sample, _PIXELS) for sample in samples]
    for target in targets:
        if "masks" in target:
            target["masks"] = (target["masks"] != 0).to(torch.uint8)
        if (points := target.get("keypoints")) is not None and points.size(-1) == 2:
            target["keypoints"] = torch.cat([points, torch.ones_like(points[..., :1])], -1)
    return [_image(_scene(sample)) for sample in samples], targets


def _extent(pixel_mask: Tensor) -> Size:
    return int(pixel_mask.any(1).sum()), int(pixel_mask.any(0).sum())


def to_detr(batch: Any) -> dict[str, Any]:
    """Arguments for Hugging Face's DETR and its kin: ``model(**to_detr(batch))``.

    Boxes are CXCYWH shares of each image's own size, without the padding, as DETR was trained.
    """
    samples = _samples(pad_batch(batch))
    masks = [sample[PIXEL_MASK] for sample in samples]
    labels = []
    for sample, mask in zip(samples, masks, strict=True):
        if target := _objects(sample, _CENTRES):
            height, width = _extent(mask)
            boxes = target["boxes"] / target["boxes"].new_tensor([width, height, width, height])
            size = boxes.new_tensor([height, width], dtype=torch.int64)
            target["class_labels"] = target.pop("labels")
            labels.append(target | {"boxes": boxes, "size": size})
    if 0 < len(labels) < len(samples):
        raise RoleError("Only some samples have 'boxes'. Give the others boxes of shape [0, 4].")
    images = torch.stack([_image(_scene(sample)) for sample in samples])
    inputs = {"pixel_values": images, PIXEL_MASK: torch.stack(masks).long()}
    return {**inputs, "labels": labels} if labels else inputs


def from_detr(outputs: Any, inputs: Mapping[str, Any] | TensorDictBase) -> Batch:
    """``boxes``, ``scores`` and ``labels`` of every query, in the pixels of the model's input.

    ``inputs`` is what ``to_detr`` gave. The last class is "no object", as in the original DETR.
    """
    scores, labels = outputs["logits"].detach().softmax(-1)[..., :-1].max(-1)
    centres, sides = outputs["pred_boxes"].detach().split(2, -1)
    corners = torch.cat([centres - sides / 2, centres + sides / 2], -1)
    sizes: Sequence[Size] = [_extent(mask) for mask in inputs[PIXEL_MASK]]
    samples = []
    for i, (height, width) in enumerate(sizes):
        pixels = corners[i].float() * corners.new_tensor([width, height, width, height]).float()
        boxes = tv_tensors.BoundingBoxes(pixels, format="XYXY", canvas_size=(height, width))
        samples.append({"boxes": boxes, "scores": scores[i], "labels": labels[i]})
    return collate(samples)
