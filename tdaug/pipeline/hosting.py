"""Brings a batch's boxes, points and labels to the host together, and takes them back together."""

from typing import Any

import torch
from torch import Tensor

from tdaug import roles
from tdaug.containers import retype
from tdaug.engines.torch.transfer import together
from tdaug.keys import Key
from tdaug.pipeline.errands import grouped
from tdaug.pipeline.layout import Layout

_POSITIONS = (roles.Boxes, roles.Keypoints, roles.Intrinsics)
Leaves = dict[Key, Any]


def to_each(tensors: list[Tensor], devices: list[torch.device]) -> list[Tensor]:
    """Each tensor on its new device, in one transfer for each pair of devices."""
    moved = list(tensors)
    for places in grouped([(t.device, device) for t, device in zip(tensors, devices, strict=True)]):
        device = devices[places[0]]
        if tensors[places[0]].device != device:
            for i, copy in zip(places, together([tensors[i] for i in places], device), strict=True):
                moved[i] = copy
    return moved


def to_host(tensors: list[Tensor]) -> list[Tensor]:
    return to_each(tensors, [torch.device("cpu")] * len(tensors))


def small_keys(layout: Layout, leaves: Leaves) -> list[Key]:
    """The leaves on a device that annotation geometry reads or takes rows of."""
    keys = [key for key in layout.others if isinstance(layout.roles[key], _POSITIONS)]
    for key in (key for group in layout.groups for key in group.fields if key not in keys):
        if not getattr(leaves[key], "requires_grad", False):  # which the host would cut off
            keys.append(key)
    return [key for key in keys if isinstance(leaves[key], Tensor) and not leaves[key].is_cpu]


class Visitors:
    """The leaves of a batch that are on the host for now, by sample and key."""

    def __init__(self) -> None:
        self._away: dict[int, dict[Key, tuple[Tensor, Tensor]]] = {}

    def fetch(self, wanted: list[tuple[int, Leaves, Key]]) -> None:
        """Replace these leaves with copies on the host."""
        copies = to_host([leaves[key] for _, leaves, key in wanted])
        for (i, leaves, key), copy in zip(wanted, copies, strict=True):
            original, leaves[key] = leaves[key], retype(copy, leaves[key])
            self._away.setdefault(i, {})[key] = original, leaves[key]

    def send_back(self, samples: dict[int, Leaves]) -> None:
        """Return these samples' leaves to their devices. An unchanged one needs no journey."""
        changed, homes = [], []
        for i, leaves in samples.items():
            for key, (original, copy) in self._away.pop(i, {}).items():
                if leaves[key] is copy:
                    leaves[key] = original
                else:
                    changed.append((leaves, key))
                    homes.append(original.device)
        moved = to_each([leaves[key] for leaves, key in changed], homes)
        for (leaves, key), tensor in zip(changed, moved, strict=True):
            leaves[key] = retype(tensor, leaves[key])
