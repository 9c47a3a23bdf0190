"""The CPU engine: fused passes on compiled vector kernels. It needs tensors without gradients."""

from tdaug.engines.cpu.images import render
from tdaug.engines.cpu.picking import measure, move, move_rows

__all__ = ["measure", "move", "move_rows", "render"]
