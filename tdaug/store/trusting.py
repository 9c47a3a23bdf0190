"""Lets a default ``torch.load`` read recorded plans."""

import torch

from tdaug.fuse import Rect
from tdaug.ops import Fill, Matrix, Op
from tdaug.pipeline.mixing import blends, labels, mosaic, parts
from tdaug.pipeline.plan import Plan, Plans
from tdaug.pipeline.steps import Step
from tdaug.store.values import FORMULAS, find_type, name_of, subclasses

_MIXES = (blends.Overlay, blends.Cut, blends.Paste, mosaic.Tiles, labels.Labels, parts.Partner)


def trust_plans() -> None:
    """Allow the records and formulas that our plans are made of. None of them does any I/O."""
    # By name, since a dataclass with slots leaves its first version among the subclasses.
    names = {name_of(kind) for base in (Op, Step) for kind in subclasses(base)}
    ours = filter(None, (find_type(name) for name in names if name.startswith("tdaug.")))
    torch.serialization.add_safe_globals(
        [Plan, Plans, Fill, Matrix, Rect, *_MIXES, *ours, *FORMULAS.values()]
    )
