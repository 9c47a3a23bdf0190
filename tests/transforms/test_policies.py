"""AutoAugment, RandAugment, TrivialAugmentWide and AugMix."""

import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tdaug import AutoAugmentPolicy, InterpolationMode
from tdaug.ops.paints import Blend
from tests.samples import boxes, close, noise, reference, smooth
from tests.transforms.test_parity import same_distribution

NAMES = ["AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"]


class Forced(ta.Transform):
    """One step of a policy, at a given magnitude."""

    def __init__(self, policy, name, magnitude, bins):
        self.policy, self.step = policy, (name, magnitude, bins)

    def draw(self, canvas, rng):
        return self.policy._step(*self.step, canvas, rng)


@pytest.mark.parametrize(("name", "bins"), list(zip(NAMES, (10, 31, 5, 10), strict=True)))
def test_every_step_matches_torchvision_at_its_magnitudes(name, bins):
    image, mode = 0.05 + 0.9 * noise(3, 34, 46, dtype=torch.float32), InterpolationMode.BILINEAR
    ours, theirs = (getattr(lib, name)(interpolation=mode) for lib in (ta, v2))
    for step, (table, signed) in theirs._AUGMENTATION_SPACE.items():
        amounts = table(bins, 34, 46)
        for magnitude in (0, 1, 3, bins - 1):
            got = Forced(ours, step, magnitude, bins)(image, seed=magnitude)
            amount = 0.0 if amounts is None else float(amounts[magnitude])
            wanted = [
                theirs._apply_image_or_video_transform(image, step, a, mode, theirs._fill)
                for a in (amount, -amount)[: 1 + signed]
            ]
            assert min((got - want).abs().max() for want in wanted) < 1e-4, (step, magnitude)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[("AutoAugment", {"policy": policy}) for policy in AutoAugmentPolicy],
        ("RandAugment", {"magnitude": 20}),
        ("TrivialAugmentWide", {}),
        ("AugMix", {"severity": 8, "alpha": 0.5, "mixture_width": 2}),
    ],
)
def test_policies_draw_as_torchvision_draws(name, options):
    image = 0.2 + smooth(24, 32) / 2

    def summary(out):
        return torch.stack([out.mean(), out.std(), (out - image).abs().mean(), out[:, :12].mean()])

    torch.manual_seed(0)
    augs = (getattr(lib, name)(**options) for lib in (ta, v2))
    same_distribution(*(torch.stack([summary(aug(image)) for _ in range(400)]) for aug in augs))


@pytest.mark.parametrize("alpha", [1e-3, 0.2, 1, 30])
def test_shares_follow_the_dirichlet_distribution(alpha):
    rng = ta.Rng((0,))
    ours = torch.tensor([rng.dirichlet(alpha, 3) for _ in range(2000)])
    close(ours.sum(1), torch.ones(2000))
    variance = 2 / 9 / (3 * alpha + 1)
    close(ours.mean(0), [1 / 3] * 3, atol=4 * (variance / 2000) ** 0.5)
    close(ours.var(0) / variance, [1] * 3, atol=0.12)


@pytest.mark.parametrize("name", NAMES)
def test_annotations_follow_the_picture(name):
    mask = torch.zeros(64, 80, dtype=torch.uint8)
    mask[24:40, 30:54] = 1
    sample = {
        "image": tv.Image(mask.expand(3, -1, -1) * 1.0),
        "boxes": boxes([[30, 24, 54, 40]], (64, 80)),
        "masks": tv.Mask(mask[None]),
        "keypoints": torch.tensor([[[42.0, 32.0]]]),
    }
    options = {"policy": "svhn"} if name == "AutoAugment" else {}
    aug, moved = getattr(ta, name)(interpolation="nearest", **options), 0
    for seed in range(40):
        out = aug(sample, seed=seed)
        if not len(out["boxes"]) or abs(out["masks"].sum() - 384) > 8:
            continue
        inside = out["masks"][0].bool()
        ys, xs = inside.nonzero().T + 0.5
        close(out["keypoints"][0, 0], [xs.mean(), ys.mean()], atol=0.5)
        close(out["boxes"][0], [xs.min(), ys.min(), xs.max(), ys.max()], atol=2)
        # The object has one colour, but for a rim that sharpening may leave. A ghost would not.
        core = -torch.max_pool2d(-inside[None].float(), 5, 1, 2)[0] > 0
        assert out["image"][0][core].std() < 1e-5
        moved += not torch.equal(inside, mask.bool())
    assert moved >= 3


def test_augmix_blends_moved_pictures_only_without_annotations():
    drawn = []

    class Spy(ta.Transform):
        def draw(self, canvas, rng):
            drawn.extend(canvas.ops)
            return []

    def blends_moves(sample):
        drawn.clear()
        for seed in range(10):
            ta.Compose([ta.AugMix(10), Spy()])(sample, seed=seed)
        chains = [chain for op in drawn if isinstance(op, Blend) for chain in op.chains]
        return any(isinstance(op, ta.ops.Warp) for chain in chains for op in chain)

    image = noise(3, 20, 20)
    assert blends_moves({"image": image, "label": torch.tensor(3)})
    assert not blends_moves({"image": image, "mask": noise(20, 20)})
    assert not blends_moves({"image": image, "depth": torch.ones(20, 20)})


@pytest.mark.parametrize("name", NAMES)
def test_the_engines_agree(name):
    options = {"chain_depth": 1} if name == "AugMix" else {}  # two fused warps would blur less
    aug, clip = getattr(ta, name)(fill=0.5, **options), noise(2, 3, 21, 34, dtype=torch.float32)
    for seed in range(12):
        apart = (aug(clip, seed=seed) - reference(aug)(clip, seed=seed)).abs()
        assert (apart > 1e-4).float().mean() < 0.01  # a threshold may fall between the two


@pytest.mark.parametrize("step", [ta.AugMix(), ta.JPEG(50)], ids=["AugMix", "JPEG"])
def test_an_error_names_the_transform_and_not_its_operation(step):
    with pytest.raises(ta.RoleError, match=f"^{type(step).__name__} cannot take 'image'"):
        step(noise(2, 8, 8))
