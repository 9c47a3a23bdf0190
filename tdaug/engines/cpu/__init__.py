"""The CPU engine: fused passes on compiled vector kernels. It needs tensors without gradients."""

from tdaug.engines.cpu import rows, simd
from tdaug.engines.cpu.images import render
from tdaug.engines.cpu.instances import measure, move_rows
from tdaug.engines.cpu.picking import move

__all__ = ["measure", "move", "move_rows", "render"]

rows.write(simd.F32, 1, False)  # numba sets itself up for its first kernel
