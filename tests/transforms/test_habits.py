"""What a script for another library says is understood, or refused with our way to say it."""

import dataclasses
import inspect

import PIL.Image
import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tests.samples import noise, scene


@pytest.mark.parametrize(
    ("number", "remedy"),
    [(1, "LINEAR is 'bilinear'"), (2, "CUBIC is 'bicubic'"), (3, "AREA is 'bilinear'")],
)
def test_a_number_that_opencv_and_pillow_read_differently_is_refused(number, remedy):
    for kind in (ta.Letterbox, ta.Resize) if number == 1 else (ta.Letterbox,):
        with pytest.raises(ValueError, match=remedy):
            kind(8, interpolation=number)


def test_a_filter_that_has_one_meaning_is_taken():
    assert ta.Resize(8, 0) == ta.Resize(8, "nearest")
    for mode in (PIL.Image.BICUBIC, PIL.Image.Resampling.BICUBIC, ta.InterpolationMode.BICUBIC):
        assert ta.Resize(8, mode) == ta.Resize(8, "bicubic")


@pytest.mark.parametrize("kind", [ta.RandomCrop, ta.CenterCrop, ta.Resize, ta.RandomResizedCrop])
def test_a_height_and_a_width_are_one_argument(kind):
    with pytest.raises(ValueError, match=r"\(\(256, 128\)\)"):
        kind(256, 128)
    with pytest.raises(TypeError, match=r"size=\(height, width\)"):
        kind(height=256, width=128)


def test_a_padding_may_still_come_second():
    assert ta.RandomCrop(32, 4).padding == 4 and ta.RandomCrop(224, 28).padding == 28
    assert ta.RandomCrop(256, padding=128).padding == 128


def test_a_foreign_argument_is_refused_with_our_own():
    with pytest.raises(TypeError, match="RandomApply"):
        ta.ColorJitter(0.2, p=0.5)
    with pytest.raises(TypeError, match=r"Mask\(fill="):
        ta.PadIfNeeded(8, fill_mask=255)
    assert list(ta.Views(p=ta.Identity(), seed=ta.Identity()).views) == ["p", "seed"]


def test_every_signature_lists_the_fields():
    for name in set(ta.transforms.__all__) - {"Transform"}:
        fields = {field.name for field in dataclasses.fields(getattr(ta, name))}
        assert set(inspect.signature(getattr(ta, name)).parameters) == fields, name


class Flip(v2.RandomHorizontalFlip):
    pass


@pytest.mark.parametrize("step", [Flip(1), torch.nn.Sequential(v2.RandomHorizontalFlip(1))])
def test_torchvision_in_a_subclass_or_a_sequential_leaves_no_mask_behind(step):
    aug, image, mask = ta.Compose([step]), tv.Image(noise(3, 8, 8)), noise(8, 8)
    with pytest.raises(ta.RoleError, match=r"ta\.RandomHorizontalFlip"):
        aug({"image": image, "mask": mask})
    assert aug({"image": image, "mask": tv.Mask(mask)})["mask"].equal(mask.flip(1))


def test_torchvision_does_not_drop_half_an_object():
    aug = ta.Compose([v2.SanitizeBoundingBoxes()])
    sample = scene((9, 9), [[0, 0, 0, 0], [1, 1, 5, 5]], scores=torch.ones(2))
    with pytest.raises(ta.RoleError, match=r"ta\.SanitizeBoundingBoxes"):
        aug(sample)
    assert aug(sample.exclude("scores"))["labels"].tolist() == [1]
