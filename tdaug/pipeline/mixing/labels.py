"""The class label of a whole image, which a blend makes soft."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tdaug import roles
from tdaug.containers import plain
from tdaug.errors import RoleError
from tdaug.keys import Key, name_of
from tdaug.pipeline.layout import Content, Layout, layout_of, role_hint
from tdaug.pipeline.options import Options
from tdaug.resolve import rank


def named_labels(layout: Layout) -> list[Key]:
    """The leaves that, by their names, speak of the whole image's class."""
    return [
        key
        for key, (role, _, group) in layout.findings.items()
        if name_of(key) in ("label", "labels", "target")
        and group is None
        and role in (None, roles.Keep())
    ]


@dataclass(frozen=True)
class Labels:
    num_classes: int | None
    key: Key | None
    """None to go by the name."""

    def find(self, layout: Layout, leaves: dict[Key, Any]) -> Key | None:
        """The key of the label, or None for a sample that needs none."""
        if self.key is not None:
            if self.key not in leaves:
                raise RoleError(
                    f"labels_getter names {self.key!r}, but the sample's keys are {list(leaves)}."
                )
            return self.key if layout.findings[self.key].group is None else None
        found = [key for key in named_labels(layout) if layout.findings[key].why != "roles="]
        if len(found) > 1:
            raise RoleError(
                f"Both {found[0]!r} and {found[1]!r} could be the label. Name one with "
                f"labels_getter=, and declare the other: {role_hint(found[1], 'Keep()')}."
            )
        if not found and not layout.groups:
            numbers = [
                key
                for key in layout.scope
                if key not in layout.roles and isinstance(leaves[key], Tensor)
            ]
            if numbers or self.num_classes:
                raise RoleError(
                    f"None of {list(leaves)} is named 'label'. Say which is the label with "
                    "labels_getter=key"
                    + "".join(f", or declare {role_hint(k, 'Keep()')}" for k in numbers[:1])
                    + "."
                )
        return found[0] if found else None

    def softened(self, content: Content, options: Options) -> Content:
        layout = layout_of(content, options)
        key = self.find(layout, content.leaves)
        if key is None:
            return content
        leaves = {**content.leaves, key: self._soft(key, content.leaves[key])}
        # Beside boxes, a vector would otherwise be suspected of having a row for each object.
        carried = {**content.roles, key: roles.Keep()} if layout.groups else content.roles
        return Content(leaves, content.nodes, carried)

    def _soft(self, key: Key, label: Any) -> Tensor:
        count = self.num_classes
        if not isinstance(label, Tensor) or rank(label) > 1:
            raise RoleError(
                f"The label {key!r} has to be a class number or a vector of class weights. If it "
                f"is no label, declare {role_hint(key, 'Keep()')}."
            )
        label = plain(label)
        if label.is_floating_point() or label.numel() > 1:
            if count and label.size() != (count,):
                raise RoleError(
                    f"The label {key!r} is {label.dtype} of shape {tuple(label.size())}. With "
                    f"num_classes={count} it has to be one integer or {count} weights."
                )
            if label.is_floating_point():
                return label
            weights = label.float()
            if not label.is_meta and (weights != weights.clamp(0, 1)).any():
                raise RoleError(
                    f"The label {key!r} holds several class numbers, which cannot be blended. Make "
                    "it a 0 or a 1 for each class, or floats."
                )
            return weights
        if count is None:
            raise RoleError(f"The label {key!r} is a class number. Give the mix num_classes=.")
        if not label.is_meta and not 0 <= int(label) < count:
            raise RoleError(f"The label {key!r} is {int(label)}, but num_classes is {count}.")
        return (torch.arange(count, device=label.device) == label.long()).float()
