import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from tdaug.images import to_image, to_mask

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)


def palette_image():
    picture = PIL.Image.new("P", (3, 2), 1)
    picture.putpalette([0, 0, 0, 255, 0, 0])
    return picture


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I", "F"])
def test_plain_modes_match_torchvision(mode):
    picture = PIL.Image.fromarray(PIXELS).convert(mode)
    image, expected = to_image(picture), F.pil_to_tensor(picture)
    assert type(image) is tv_tensors.Image and image.dtype == expected.dtype
    assert torch.equal(image, expected)


@pytest.mark.parametrize(("mode", "order"), [("I;16", "little"), ("I;16B", "big")])
def test_sixteen_bits_keep_their_value(mode, order):
    image = to_image(PIL.Image.frombytes(mode, (1, 1), (40000).to_bytes(2, order)))
    assert image.dtype == torch.uint16 and image.tolist() == [[[40000]]]


@pytest.mark.parametrize(
    ("picture", "colour"),
    [
        (palette_image(), [255, 0, 0]),
        (PIL.Image.new("CMYK", (3, 2), (0, 255, 255, 0)), [255, 0, 0]),
        (PIL.Image.new("HSV", (3, 2), (0, 255, 255)), [255, 0, 0]),
        (PIL.Image.new("YCbCr", (3, 2), (90, 128, 128)), [90, 90, 90]),
        (PIL.Image.new("1", (3, 2), 1), [255]),
    ],
)
def test_indirect_modes_give_the_colour_shown(picture, colour):
    image = to_image(picture)
    assert image.dtype == torch.uint8 and image[:, 1, 2].tolist() == colour


@pytest.mark.parametrize(
    ("mode", "value", "colour"),
    [("RGBA", (9, 8, 7, 0), [9, 8, 7]), ("LA", (9, 0), [9, 9, 9]), ("L", 9, [9, 9, 9])],
)
def test_rgb_drops_alpha_and_repeats_grey(mode, value, colour):
    assert to_image(PIL.Image.new(mode, (3, 2), value), rgb=True)[:, 0, 0].tolist() == colour


@pytest.mark.parametrize(
    "array",
    [
        PIXELS[..., ::-1],
        PIXELS[::-1, ::2],
        np.asfortranarray(PIXELS),
        np.broadcast_to(PIXELS[:1], (5, 7, 3)),
        PIXELS.astype(">u2"),
        PIXELS.astype(np.float16),
        PIXELS[..., 0].T,
    ],
)
@pytest.mark.filterwarnings("error")
def test_any_strides_give_the_values_of_a_copy(array):
    image = to_image(array)
    assert image.numpy().dtype == array.dtype.newbyteorder("=")
    assert image.permute(1, 2, 0).tolist() == np.atleast_3d(array).tolist()


def test_an_array_is_not_copied():
    image = to_image(PIXELS)
    assert image.data_ptr() == PIXELS.ctypes.data and image.stride() == (1, 21, 3)


def test_a_subclass_keeps_its_type_and_attributes():
    class Scan(tv_tensors.Image):
        pass

    scan = Scan(torch.zeros(1, 2, 2))
    scan.patient = "x"
    image = to_image(scan, rgb=True)
    assert type(image) is Scan and image.patient == "x" and image.shape == (3, 2, 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [("a.jpg", "read_image"), (np.zeros(5), "height"), (np.zeros((3, 32, 32)), "from_numpy")],
)
def test_what_is_not_an_image_is_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        to_image(given)


@pytest.mark.parametrize(
    ("picture", "value"),
    [
        (palette_image(), 1),
        (PIL.Image.new("1", (3, 2), 1), 1),
        (PIL.Image.new("RGB", (3, 2), (7, 7, 7)), 7),
        (np.full((2, 3, 1), 2**40), 2**40),
    ],
)
def test_a_mask_keeps_its_ids(picture, value):
    mask = to_mask(picture)
    assert type(mask) is tv_tensors.Mask and mask.tolist() == [[value] * 3] * 2


def test_a_colour_mask_needs_its_meaning():
    picture = PIL.Image.new("RGB", (1, 1), (1, 2, 3))
    assert to_mask(picture, panoptic=True).item() == 1 + 2 * 256 + 3 * 256**2
    with pytest.raises(ValueError, match="panoptic=True"):
        to_mask(picture)


def test_a_mask_in_the_alpha_channel_is_not_read_as_blank():
    with pytest.raises(ValueError, match="alpha"):
        to_mask(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8))
