"""A sequence of moves, packed for the compiled geometry, and what it does to a point."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tdaug.geometry import Matrix, Size
from tdaug.ops import Displace, Move

_NO_FIELDS = np.zeros(0, np.float32)
_IDENTITY = Matrix()


@cache
def kernels() -> Any:
    """The compiled loops, which bring numba with them, and so are imported on first use."""
    from tdaug.annotations import kernels

    return kernels


class Route:
    """The way from a source canvas to the last one."""

    def __init__(self, moves: Sequence[Move], source: Size) -> None:
        self.moves, self.source = moves, source
        self.target = moves[-1].size if moves else source
        self._packed: Any = None

    @property
    def packed(self) -> tuple[np.ndarray, np.ndarray]:
        """A row a step, the source canvas first, and all the fields end to end.

        A row is a matrix, the new height and width, and a field's start, rows and columns.
        """
        if self._packed is not None:
            return self._packed
        rows: list[float] = [*_IDENTITY, *self.source, 0, 0, 0]
        fields: list[np.ndarray] = []
        for move in self.moves:
            if isinstance(move, Displace):
                field = move.field()
                rows += (*_IDENTITY, *move.size, sum(f.size for f in fields), *field.shape[1:])
                fields.append(field.ravel())
            else:
                rows += (*move.matrix, *move.size, 0, 0, 0)
        joined = np.concatenate(fields, dtype=np.float32) if fields else _NO_FIELDS
        self._packed = np.array(rows, np.float64).reshape(-1, 13), joined
        return self._packed

    @property
    def matrix(self) -> Matrix:
        """The product of the matrices. Displacements do not count."""
        total = _IDENTITY
        for move in self.moves:
            if not isinstance(move, Displace):
                total = total.then(move.matrix)
        return total

    @property
    def is_affine(self) -> bool:
        return all(not isinstance(m, Displace) and m.matrix.is_affine for m in self.moves)

    @property
    def has_mirrored_border(self) -> bool:
        warps = (move for move in self.moves if not isinstance(move, Displace))
        return any(warp.border in ("reflect", "symmetric") for warp in warps)

    @property
    def mirrors(self) -> bool:
        warps = (move for move in self.moves if not isinstance(move, Displace))
        return sum(warp.matrix.determinant < 0 for warp in warps) % 2 == 1

    def follow(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where ``[..., 2]`` points go, and whether each stayed on every canvas."""
        moved = np.array(points, np.float64, order="C")
        stayed = kernels().follow_points(moved.reshape(-1, 2), *self.packed)
        return moved, stayed.reshape(moved.shape[:-1])
