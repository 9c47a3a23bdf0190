import io
import json
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch
from torchvision import tv_tensors

from tdaug import limits
from tdaug.errors import DataError
from tdaug.reading import ImageFile, read_image, read_mask

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)


def encoded(picture, format, orientation=None, **options):
    if orientation:
        options["exif"] = PIL.Image.Exif()
        options["exif"][0x0112] = orientation
    picture.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def hwc(image):
    return image.permute(1, 2, 0).numpy()


def shown_by_pillow(source):
    return np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(source)).convert("RGB"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(format, orientation):
    file = encoded(PIL.Image.fromarray(PIXELS), format, orientation)
    image = read_image(file)
    assert type(image) is tv_tensors.Image
    assert np.array_equal(hwc(image), shown_by_pillow(io.BytesIO(file)))
    assert ImageFile(file).size == image.shape[1:] == ((56, 40) if orientation > 4 else (40, 56))


def test_the_orientation_can_be_ignored():
    file = encoded(PIL.Image.new("RGB", (4, 2)), "JPEG", 6)
    assert read_image(file).shape == (3, 4, 2)
    assert read_image(file, exif=False).shape == (3, 2, 4)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm", ".jp2"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_survive(suffix, channels):
    if suffix == ".ppm":
        suffix, channels = (".pgm", 1) if channels == 1 else (".ppm", 3)
    pixels = np.random.default_rng(1).integers(0, 2**16, (64, 64, channels), np.uint16)
    bgr = pixels[..., [2, 1, 0, 3][:channels]] if channels > 1 else pixels
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (suffix == ".jp2")
    file = cv2.imencode(suffix, np.ascontiguousarray(bgr), lossless)[1].tobytes()
    own, rgb = read_image(file, rgb=False), read_image(file)
    assert own.dtype == rgb.dtype == torch.uint16
    assert np.array_equal(hwc(own), pixels)
    assert np.array_equal(hwc(rgb), np.broadcast_to(pixels[..., :3], (64, 64, 3)))


@pytest.mark.parametrize(
    ("mode", "format", "channels"),
    [("L", "JPEG", 1), ("CMYK", "JPEG", 3), ("LA", "PNG", 2), ("RGBA", "PNG", 4), ("P", "GIF", 3)],
)
def test_the_files_own_channels_can_be_kept(mode, format, channels):
    file = encoded(PIL.Image.fromarray(PIXELS).convert(mode), format)
    assert len(read_image(file, rgb=False)) == channels
    assert np.array_equal(hwc(read_image(file)), shown_by_pillow(io.BytesIO(file)))


def test_a_mask_keeps_palette_indices_and_is_turned_like_its_image():
    picture = PIL.Image.fromarray(np.array([[1, 2, 255]], np.uint8))
    picture.putpalette(PIXELS.tobytes()[:768])
    mask = read_mask(encoded(picture, "PNG", 6))
    assert type(mask) is tv_tensors.Mask and mask.tolist() == [[1], [2], [255]]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
@pytest.mark.parametrize("read", [read_image, read_mask])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_file_is_named(tmp_path, format, kept, read):
    file = encoded(PIL.Image.fromarray(PIXELS[..., 0]), format)
    (path := tmp_path / "cut.img").write_bytes(file[: int(kept * len(file))])
    with pytest.raises(DataError, match=r"cut\.img"):
        read(path)


@pytest.mark.parametrize("read", [read_image, read_mask])
def test_an_open_file_is_read_from_where_it_stands(tmp_path, read):
    first, second = (encoded(PIL.Image.fromarray(PIXELS[..., i]), "PNG") for i in range(2))
    (path := tmp_path / "two.png").write_bytes(first + second)
    assert torch.equal(read(io.BytesIO(first)), read(first))
    with path.open("rb") as file:
        file.seek(len(first))
        assert torch.equal(read(file), read(second))
        with pytest.raises(DataError, match=r"two\.png.*seek\(0\)"):
            read(file)
    with path.open() as file, pytest.raises(TypeError, match="'rb'"):
        read(file)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg"):
        read_image(tmp_path / "gone.jpg")


@pytest.mark.parametrize("pillow_limit", [PIL.Image.MAX_IMAGE_PIXELS, None])
def test_an_oversized_file_is_refused_from_its_header(tmp_path, monkeypatch, pillow_limit):
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", pillow_limit)
    file = bytearray(encoded(PIL.Image.new("L", (1, 1)), "PNG"))
    file[16:24] = struct.pack(">II", 60000, 60000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    (path := tmp_path / "huge.png").write_bytes(file)
    with pytest.raises(DataError, match=rf"huge\.png.*(too large|{limits.MAX_PIXELS})"):
        read_image(path)


def test_the_png_suite_matches_libpng(data):
    for path in sorted((data / "formats/pngsuite").glob("*.png")):
        expected = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
        image = hwc(read_image(path))
        assert image.dtype == expected.dtype and np.array_equal(image, expected), path.name
        channels = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}[path.read_bytes()[25]]
        assert len(read_image(path, rgb=False)) == channels, path.name


def test_other_real_formats_match_pillow(data):
    for folder in ("exif", "pillow", "image-rs"):
        for path in sorted((data / "formats" / folder).iterdir()):
            image = hwc(read_image(path))
            if "16bit" not in path.name:
                assert np.array_equal(image, shown_by_pillow(path)), path.name
                continue
            expected = np.array(PIL.Image.open(path))  # the high byte, if it is in colour
            assert image.dtype == np.uint16
            assert np.array_equal(image >> 8 if expected.ndim == 3 else image[..., 1], expected)


def test_real_panoptic_ids_have_their_stated_areas(data):
    folder = data / "coco/semantic"
    for entry in json.loads((folder / "panoptic.json").read_bytes())["annotations"]:
        ids = read_mask(folder / "panoptic" / entry["file_name"], panoptic=True)
        for segment in entry["segments_info"]:
            assert (ids == segment["id"]).sum() == segment["area"]
