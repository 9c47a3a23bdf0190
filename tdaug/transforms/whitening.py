"""A transform that multiplies the whole image, as one vector, by a matrix."""

from dataclasses import dataclass

import torch

from tdaug.ops import Effect, Op
from tdaug.ops.filters import Projection
from tdaug.pipeline.canvas import Canvas
from tdaug.rng import Rng
from tdaug.transforms.base import Transform


@dataclass(frozen=True, eq=False)
class LinearTransformation(Transform):
    """``(frame.flatten() - mean_vector) @ transformation_matrix``, as in ZCA whitening.

    It takes floats. As after Normalize, no colour step can follow.
    """

    transformation_matrix: torch.Tensor
    mean_vector: torch.Tensor

    effects = Effect.NORMALISES

    def __post_init__(self) -> None:
        given = self.transformation_matrix, self.mean_vector
        matrix, mean = (torch.as_tensor(each).detach().clone() for each in given)
        if mean.dim() != 1 or matrix.size() != (len(mean), len(mean)):
            raise ValueError(
                "LinearTransformation: transformation_matrix has to be [D, D] and mean_vector [D], "
                f"not {list(matrix.size())} and {list(mean.size())}."
            )
        self._set(transformation_matrix=matrix, mean_vector=mean, _op=Projection(matrix, mean))

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        return [self._op]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearTransformation) and self._op == other._op

    def __hash__(self) -> int:
        return hash(self._op)
