import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import tv_tensors as tv

import tdaug as ta
from tdaug.viz.colours import colour_of
from tests.samples import boxes, noise, painted, scene, smooth

SIZE = (64, 64)


def pixels(picture):
    """The last panel of a picture with one row, at the image's own size."""
    return np.array(picture)[-68:-4, -68:-4].astype(int)


def drawn(sample, **options):
    return pixels(ta.show(sample, size=64, **options))


@pytest.mark.parametrize(
    ("mean", "std"), [([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), ([0.5], [0.5]), ([0], [1])]
)
def test_usual_normalisations_are_undone(mean, std):
    image = (smooth(*SIZE) * 255).byte()
    normalised = ta.Normalize(mean, std)(image / 255)
    assert np.abs(drawn(normalised) - drawn(image)).max() <= 1


def test_preview_undoes_its_own_normalisation_and_shows_each_draw():
    image = smooth(*SIZE)
    picture = ta.preview(ta.Compose([ta.Normalize([3, 1, 0], [9, 2, 4])]), image, 1, size=64)
    assert np.abs(pixels(picture) - drawn(image)).max() <= 1
    crop = ta.RandomResizedCrop(64)
    picture = ta.preview(crop, image, 3, seed=5, size=64)
    assert picture.size == (3 * 68 + 4, 72)
    assert (pixels(picture) == drawn(crop(image, seed=(5, 2)))).all()


def test_marks_land_where_the_annotations_are():
    rows = [[20, 30, 50, 60]]
    picture = drawn(scene(SIZE, rows, masks=painted(SIZE, rows)))
    assert tuple(picture[45, 20]) == tuple(picture[59, 35]) == colour_of(0)
    assert 0 < picture[45, 35].max() < 200 and not picture[45, 10].any()

    black = torch.zeros(3, *SIZE)
    diamond = drawn({"image": black, "boxes": boxes([[32, 32, 28.28, 28.28, 45]], SIZE, "CXCYWHR")})
    assert diamond[22, 21].any() and not diamond[14, 14].any()

    joints = torch.tensor([[[10.0, 10, 2], [50, 10, 2], [50, 50, 0]]])
    picture = drawn({"image": black, "keypoints": joints}, skeleton=[(0, 1), (1, 2)])
    assert tuple(picture[10, 50]) == colour_of(1) and picture[10, 30].any()
    assert not picture[20:].any()


def test_class_names_are_written():
    sample = scene(SIZE, [[2, 30, 10, 60]])
    assert drawn(sample, classes=["a long name"])[20, 40].any() and not drawn(sample)[20, 40].any()


def test_depth_flow_and_frames_get_panels(tmp_path):
    sample = {
        "video": noise(2, 3, *SIZE),
        "mask": tv.Mask(noise(2, *SIZE) // 64),
        "flow": torch.ones(2, *SIZE),
        "depth": torch.arange(64.0).expand(SIZE),
    }
    picture = ta.show(ta.collate([sample] * 2), tmp_path / "a.png", size=64)
    assert picture.size == (4 * 68 + 4, 2 * 84 + 4) and picture._repr_png_()
    assert (np.array(PIL.Image.open(tmp_path / "a.png")) == np.array(picture)).all()
    depth = pixels(picture)
    assert depth[0, 0].max() < 30 and depth[0, 3].sum() > depth[0, 60].sum()


def test_nothing_to_show_is_an_error():
    with pytest.raises(ta.RoleError, match="no image"):
        ta.show({"state": torch.ones(3)})


def test_arrays_are_shown_as_a_transform_reads_them():
    sample = {"image": noise(3, *SIZE), "mask": noise(*SIZE) // 64}
    arrays = {"image": sample["image"].movedim(0, -1).numpy(), "mask": sample["mask"].numpy()}
    assert np.array_equal(drawn(arrays), drawn(sample))


def test_a_preview_undoes_the_normalisation_that_its_views_share():
    sample, normalise = {"image": smooth(*SIZE)}, ta.Normalize(0.1, 3.0)
    picture = ta.preview(ta.Views(a=normalise, b=normalise), sample, 1, size=64)
    assert np.abs(pixels(picture) - drawn(sample)).max() <= 1
