"""A user's own transforms work on every role and both engines, and their mistakes are named."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import tdaug as ta
from tdaug.ops import Colour, Displace, Fill, Matrix, Select, Warp
from tests.samples import close, noise, reference, scene
from tests.transforms import test_markers as markers

BACKENDS = pytest.mark.parametrize("backend", ["cpu", "torch"])


@dataclass(frozen=True)
class Slant(ta.Transform):
    degrees: float = 20.0

    def draw(self, canvas, rng):
        shear = Matrix.shear(rng.uniform(-self.degrees, self.degrees), 0)
        return [Warp(shear.about(canvas.width / 2, canvas.height / 2), canvas.size)]


class Transpose(ta.Transform):
    def draw(self, canvas, rng):
        return [Warp(Matrix(0, 1, 0, 1, 0, 0), (canvas.width, canvas.height))]


@dataclass
class Sway(Displace):
    size: tuple[int, int]
    reach: float
    interpolation: str = "bilinear"
    fill: Fill = Fill()  # noqa: RUF009

    def field(self):
        field = np.zeros((2, 32, 1), np.float32)
        field[0, :, 0] = self.reach * np.sin(np.linspace(0, np.pi, 32))
        return field


class RandomSway(ta.Transform):
    def draw(self, canvas, rng):
        return [Sway(canvas.size, rng.uniform(-9, 9))]


def warmer(r, g, b, amount):
    return r + amount, g, b - amount


def arch(x, height):
    return height * (1 - 4 * (x - 0.5) ** 2)


@dataclass(frozen=True)
class Warm(ta.Transform):
    limit: float = 0.3

    def draw(self, canvas, rng):
        return [Colour(warmer, (rng.uniform(0, self.limit),))]


@dataclass(frozen=True)
class Draws(ta.Transform):
    ops: Any

    def draw(self, canvas, rng):
        return self.ops


@BACKENDS
@pytest.mark.parametrize(
    "step", [Slant(), Transpose(), RandomSway()], ids=lambda s: type(s).__name__
)
def test_every_role_follows(step, backend, monkeypatch):
    bends = isinstance(step, RandomSway)
    monkeypatch.setattr(markers, "BENDING", [step] * bends)
    sample = markers.marked(50, 41, 25, "XYWH", "XYXYXYXY", with_camera=not bends)
    steps = [ta.RandomCrop(80), step, ta.RandomHorizontalFlip(1)]
    out = ta.Compose(steps, backend=backend)(sample, seed=1)
    assert markers.check(out, steps) == 11
    assert not torch.equal(out["keypoints"], ta.Compose(steps[::2])(sample, seed=1)["keypoints"])


def test_it_fuses_with_ours_into_one_pass():
    steps = [ta.RandomResizedCrop(40), Slant(), Warm(), ta.ToDtype(torch.float32, scale=True)]
    [only] = [
        line for line in ta.Compose(steps).explain(noise(3, 32, 32)).split("\n") if "cpu" in line
    ]
    assert "general warp" in only and "warmer" in only


@BACKENDS
def test_a_formula_is_clamped_as_ours_are(backend):
    image = noise(3, 5, 19, dtype=torch.float32)
    steps = [Draws([Colour(warmer, (0.5,))]), Draws([Colour(warmer, (-0.5,))])]
    want = torch.stack([image[0].clamp(max=0.5), image[1], image[2].clamp(min=0.5)])
    close(ta.Compose(steps, backend=backend)(image), want)


@BACKENDS
def test_a_formula_takes_a_number_for_each_channel_and_squares_negatives(backend):
    image = noise(3, 5, 19, dtype=torch.float32)
    got = ta.Compose([Draws([Colour(arch, ((1, 0.5, 0.25),))])], backend=backend)(image)
    close(got, arch(image, torch.tensor([1, 0.5, 0.25]).view(3, 1, 1)))


def test_formulas_of_one_name_stay_apart_and_take_statistics():
    image = noise(1, 5, 19, dtype=torch.float32)
    close(Draws([Colour(lambda x: x / 2)])(image), image / 2)
    close(Draws([Colour(lambda x: 1 - x)])(image), 1 - image)
    above = Draws([Colour(lambda x, mean: x.where(x > mean, 0), (), "mean")])
    close(above(image), image * (image > image.mean()))


def test_a_selection_drops_every_row():
    class Wide(Select):
        def keeps(self, boxes, points, size):
            return boxes[:, 2] - boxes[:, 0] > 5

    out = ta.Compose([ta.Resize(16), Draws([Wide()])])(scene((8, 8), [[0, 0, 2, 2], [0, 0, 3, 3]]))
    assert out["labels"].tolist() == [1]


def test_what_it_draws_counts_whatever_it_declares():
    class Halve(ta.RandomHorizontalFlip):
        def draw(self, canvas, rng):
            return [Warp.crop(0, 4, 8, 4)]

    assert Halve()(scene((8, 8), [[0, 0, 2, 2], [5, 5, 7, 7]]))["labels"].tolist() == [1]
    with pytest.raises(ta.RoleError, match=r"'keypoints'.*Transpose can mirror"):
        Transpose()({"image": noise(3, 8, 8), "keypoints": torch.ones(1, 17, 3)})


def test_through_workers():
    aug = ta.Compose([Slant(), RandomSway(), Warm()])
    batch = ta.collate([scene((16, 16), [[4, 4, 9, 9]])] * 4)
    alone, spread = (
        batch.map(aug, num_workers=n, generator=torch.Generator().manual_seed(0)) for n in (0, 2)
    )
    assert torch.equal(alone["image"], spread["image"])
    assert torch.equal(torch.cat(alone["boxes"]), torch.cat(spread["boxes"]))
    loader = DataLoader(list(batch), batch_size=2, num_workers=2, collate_fn=ta.Collate(aug))
    assert len({image.numpy().tobytes() for each in loader for image in each["image"]}) == 4


def test_gradients_pass_through_a_formula():
    image = torch.full((3, 2, 2), 0.5, requires_grad=True)
    reference(Warm())(image).sum().backward()
    assert image.grad.eq(1).all()


def tinted(r, g, b):
    return r


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (None, "list of ta.ops"),
        (Warp.crop(0, 0, 4, 4), "list of ta.ops"),
        ([torch.ones(3, 8, 8)], "plain function of a sample"),
        ([Warp(np.eye(3), (8, 8))], "ta.ops.Matrix"),
        ([Warp(Matrix.shift(torch.rand(()), 0), (8, 8))], "Python numbers"),
        ([Warp(Matrix.scale(0, 1), (8, 8))], "no inverse"),
        ([Warp(Matrix(g=-0.5), (8, 8))], "horizon"),
        ([Warp(Matrix(), (8 / 2, 8))], "ints"),
        ([Warp(Matrix(), (8, 8), fill=114)], "Fill"),
        ([Warp(Matrix(), (8, 8), "linear")], "'linear' is not one of"),
        ([Warp(Matrix.rotation(9), (8, 8), "lanczos")], "only for Warp.resize"),
        ([Warp(Matrix.rotation(9), (8, 8), border="reflect")], "Pad with Warp.crop"),
        ([Sway((8, 9), 1)], "keeps the size"),
        ([Sway((8, 8), np.nan)], "finite float32"),
        ([Colour(arch, 0.5)], "args are a tuple"),
        ([Colour(arch, (torch.rand(1),))], "Draw them from rng"),
        ([Colour(arch)], "given 1 planes and 0 numbers"),
        ([Colour(lambda x, gain=2: x * gain)], "given 1 planes and 0 numbers"),
        ([Colour(warmer, ((1, 2, 3),))], "single numbers"),
        ([Colour(tinted)], "return r, g, b"),
        ([Colour(lambda x: 0.5)], "return one plane"),
        ([Colour(lambda x: x if x > 0.5 else 1 - x)], "a.where"),
        ([Colour(lambda x: x.exp())], "exp.*tensor methods"),
        ([Colour(lambda x: torch.sigmoid(x))], "sigmoid.*tensor methods"),
        ([Colour(lambda x: x.minimum(0.5))], "both engines"),
        ([Colour(lambda x: x * torch.ones(1))], "Pass that in args"),
    ],
)
def test_mistakes_are_named(ops, message):
    with pytest.raises(TypeError, match=f"(?s)Draws.draw: .*{message}"):
        Draws(ops)(noise(3, 8, 8))


def test_a_missing_draw_is_named():
    class Forward(ta.Transform):
        def forward(self, image):
            return image

    with pytest.raises(NotImplementedError, match="Forward has to define draw"):
        Forward()(noise(3, 8, 8))


def test_a_formula_made_in_every_draw_is_pointed_out():
    class Closure(ta.Transform):
        def draw(self, canvas, rng):
            gain = rng.uniform()
            return [Colour(lambda x: x * gain)]

    with pytest.warns(UserWarning, match="outside draw"):
        for _ in range(16):
            reference(Closure())(noise(3, 2, 2))
