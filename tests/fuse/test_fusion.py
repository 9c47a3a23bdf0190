"""Fusion never changes what is visible, the fill, or the order of colour steps."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.samples import close, interleaved, noise, painted, reference, scene, smooth

sides = st.integers(1, 40)
fills = st.sampled_from([0, 1, (0.25, 0.5, 0.75)])
borders = st.sampled_from(["constant", "constant", "edge", "reflect", "symmetric"])
EXACT = st.one_of(
    st.builds(ta.Crop, st.integers(-9, 20), st.integers(-9, 20), sides, sides),
    st.builds(ta.Pad, st.tuples(*[st.integers(0, 9)] * 4), fills, borders),
    st.builds(ta.RandomCrop, sides, st.none(), st.just(True), fills, borders),
    st.builds(ta.CenterCrop, st.tuples(sides, sides)),
    st.just(ta.RandomHorizontalFlip()),
    st.just(ta.RandomVerticalFlip()),
    st.sampled_from([ta.RandomRotation((d, d), expand=True) for d in (90, 180, 270)]),
)
MODES = st.sampled_from(["bilinear", "bicubic", "nearest"])
RESIZE = st.builds(ta.Resize, st.tuples(sides, sides), MODES, st.none(), st.booleans())
COLOUR = st.sampled_from(
    [ta.ColorJitter(0.9, 0.9, 0.9, 0.5), ta.ColorJitter(contrast=0.9), ta.Grayscale(3)]
)
large = st.integers(48, 90)
ANY_MOVE = st.one_of(
    st.builds(ta.RandomResizedCrop, st.tuples(large, large), st.just((0.5, 1))),
    st.builds(ta.Resize, st.tuples(large, large)),
    st.builds(ta.RandomCrop, large, st.none(), st.just(True), fills),
    st.builds(ta.Pad, st.integers(8, 14), fills, borders),
    st.builds(
        ta.RandomRotation, st.just(180), st.just("bilinear"), st.booleans(), st.none(), fills
    ),
    st.builds(
        ta.RandomAffine,
        st.sampled_from([0, 30]),
        st.just((0.2, 0.2)),
        st.just((0.6, 1.4)),
        fill=fills,
    ),
    st.just(ta.RandomHorizontalFlip()),
)
seeds = st.integers(0, 999)


def both(steps, sample, seed=0):
    return ta.Compose(steps)(sample, seed=seed), reference(*steps)(sample, seed=seed)


def passes(steps, image):
    return [line for line in ta.Compose(steps).explain(image).splitlines() if "(cpu)" in line]


@settings(max_examples=200)
@given(st.lists(EXACT, max_size=5), sides, sides, st.booleans(), seeds)
def test_exact_steps_are_exact(steps, height, width, packed, seed):
    image, rows = noise(3, height, width, dtype=torch.float32), [[0, 0, 3, 4], [2, 1, 30, 9]]
    sample = scene((height, width), rows, masks=painted((height, width), rows))
    sample.update({"image": interleaved(image) if packed else image, "mask": noise(height, width)})
    sample = ta.Sample(sample, roles={"image": ta.roles.Image()})
    fused, plain = both(steps, sample, seed)
    for key in sample.keys():  # noqa: SIM118
        assert torch.equal(fused[key], plain[key]), key


@settings(max_examples=300)
@given(
    st.lists(EXACT, max_size=3), RESIZE, st.lists(EXACT | COLOUR, max_size=3), st.booleans(), seeds
)
def test_one_resize_among_other_steps_matches_closely(before, resize, after, packed, seed):
    image = noise(3, 23, 37, dtype=torch.float32)
    sample = {"image": interleaved(image) if packed else image, "mask": noise(23, 37)}
    sample = ta.Sample(sample, roles={"image": ta.roles.Image()})
    fused, plain = both([*before, resize, *after], sample, seed)
    close(fused["image"], plain["image"], atol=1e-4)
    assert torch.equal(fused["mask"], plain["mask"])


@settings(max_examples=150)
@given(st.lists(ANY_MOVE | COLOUR, min_size=1, max_size=4), seeds)
def test_any_pipeline_shows_the_same_picture(steps, seed):
    sample = {"image": smooth(60, 80), "mask": tv.Mask(torch.ones(60, 80))}
    fused, plain = both(steps, sample, seed)
    # Repeated resampling softens edges, so a value has to occur within two pixels in the other.
    for key, slack in (("image", 0.04), ("mask", 0)):
        for a, b in ((fused[key], plain[key]), (plain[key], fused[key])):
            a, b = a.view(-1, *a.shape[-2:]), b.view(-1, *b.shape[-2:])
            high, low = F.max_pool2d(b, 5, 1, 2), -F.max_pool2d(-b, 5, 1, 2)
            assert ((a > high + slack) | (a < low - slack)).float().mean() < 0.004, key
    assert (fused["image"] - plain["image"]).abs().mean() < 0.015


@given(st.lists(COLOUR, min_size=1, max_size=4), seeds)
def test_colour_on_bytes_rounds_once(steps, seed):
    image = noise(3, 9, 21)
    got = ta.Compose(steps)(image, seed=seed)
    close(got, reference(*steps)(image / 255, seed=seed) * 255, atol=0.51)


def test_a_crop_then_a_turn_does_not_bring_pixels_back():
    image = torch.ones(1, 60, 60)
    image[:, 20:40, 20:40] = 0
    assert not ta.Compose([ta.CenterCrop(20), ta.Resize(50), ta.RandomRotation(45)])(image).any()


def test_each_window_has_its_own_fill():
    steps = [ta.Pad(10, fill=50), ta.RandomRotation((45, 45), fill=100), ta.Pad(2, fill=200)]
    image = torch.zeros(1, 20, 20, dtype=torch.uint8)
    out = ta.Compose(steps)(image)[0]
    assert [out[i, i] for i in (0, 3, 12, 22)] == [200, 100, 50, 0]
    assert len(passes(steps, image)) == 1


def test_padding_on_one_side_does_not_bleed_into_the_others():
    steps = [ta.RandomRotation((20, 20), fill=1), ta.Pad((0, 4)), ta.Resize((192, 160))]
    close(ta.Compose(steps)(torch.ones(1, 40, 40))[0, 30:-30], torch.ones(132, 160))


@pytest.mark.parametrize("between", [[], [ta.RandomRotation((10, 10), fill=0.5)]])
def test_a_shrink_and_an_enlargement_do_not_cancel(between):
    image = noise(1, 64, 64, dtype=torch.float32)
    assert ta.Compose([ta.Resize(8), *between, ta.Resize(64)])(image).std() < image.std() / 4


@pytest.mark.parametrize(
    "steps",
    [
        [ta.Resize(30), ta.RandomRotation((30, 30), fill=0.5)],
        [ta.RandomRotation((30, 30), fill=0.5), ta.Resize(30)],
        [ta.RandomRotation((45, 45), fill=0.5), ta.Resize((128, 30)), ta.Resize((30, 30))],
        [ta.RandomAffine((30, 30), scale=(0.3, 0.3), fill=0.5)],
    ],
)
def test_a_total_shrink_is_antialiased(steps):
    checks = ((torch.arange(128)[:, None] + torch.arange(128)) % 2).float()[None]
    assert (ta.Compose(steps)(checks) - 0.5).std() < 0.03


def test_fill_receives_only_later_colour_steps():
    image, half = torch.zeros(1, 2, 2, dtype=torch.uint8), ta.ColorJitter((0.5, 0.5))
    assert ta.Compose([ta.Pad(1, 200), half])(image)[0, 0, 0] == 100
    assert ta.Compose([half, ta.Pad(1, 200)])(image)[0, 0, 0] == 200
    floats = [ta.ToDtype(torch.float32, True), ta.Normalize(0.5, 0.5)]
    assert ta.Compose([*floats, ta.Pad(1)])(image)[0, :2, 1].tolist() == [0, -1]
    assert ta.Compose([floats[0], ta.Pad(1, 0.5)])(image)[0, 0, 0] == 0.5


def test_contrast_takes_the_mean_at_its_own_place():
    image, flat = torch.tensor([[[0.0, 0.8, 0.8, 0.8]]]), ta.ColorJitter(contrast=(0, 0))
    close(ta.Compose([ta.ColorJitter((2, 2)), flat])(image).unique(), [0.75])
    close(ta.Compose([flat, ta.Crop(0, 1, 1, 2)])(image).unique(), [0.6])
    close(ta.Compose([ta.Pad((2, 0)), flat])(image).unique(), [0.3])


def test_every_clamp_is_kept():
    steps = [ta.ColorJitter((2, 2)), ta.ColorJitter((0.5, 0.5))]
    assert ta.Compose(steps)(torch.full((1, 1, 1), 200, dtype=torch.uint8)).item() == 128


TAIL = [ta.ColorJitter(0.4, 0.4, 0.4, 0.1), ta.ToDtype(torch.float32, True), ta.Normalize(0.5, 0.2)]


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([ta.Pad(4, padding_mode="reflect"), ta.RandomCrop(32), ta.RandomVerticalFlip(1)], "exact"),
        (
            [ta.Pad(40), ta.RandomCrop(99), ta.Resize(24), ta.Resize(16), ta.Pad(2), *TAIL],
            "separable",
        ),
        ([TAIL[1], ta.Resize(16), TAIL[2]], "separable"),
        ([TAIL[0], ta.RandomHorizontalFlip(1), *TAIL[1:]], "exact"),
        ([ta.RandomResizedCrop(80), ta.RandomAffine(15), ta.RandomRotation(9), *TAIL], "general"),
    ],
)
def test_a_run_is_one_pass_of_the_cheapest_kind(steps, kind):
    [only] = passes(steps, noise(3, 64, 64))
    assert kind in only
