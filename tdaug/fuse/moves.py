"""Splits a sequence of moves into as few resamples as show the same picture."""

from tdaug.fuse.general import General, reach, walk
from tdaug.fuse.upright import Upright, UprightRun
from tdaug.geometry import Size
from tdaug.ops.warps import Move, Warp

Resample = Upright | General


def fuse_moves(moves: list[Move], size: Size, fuse: bool = True) -> list[Resample]:
    """The resamples that carry out ``moves`` on a canvas of ``size``."""
    resamples: list[Resample] = []
    while moves:
        ahead = moves if fuse else moves[:1]
        run, count = UprightRun(size), 0
        for move in ahead:
            if not run.take(move):
                break
            count += 1
        resample: Resample | None = None
        if count < len(ahead) and _needs_walk(
            ahead[count], ahead[count - 1].size if count else size
        ):
            further = reach(ahead)
            if len(further.moves) > count:
                resample, count = walk(further, size, run), len(further.moves)
        resamples.append(resample or run.finish())
        moves, size = moves[count:], resamples[-1].size
    return resamples


def _needs_walk(move: Move, size: Size) -> bool:
    if not isinstance(move, Warp):
        return True
    if move.matrix.is_exact:
        return False
    return not move.matrix.is_upright or move.reads_outside(size)
