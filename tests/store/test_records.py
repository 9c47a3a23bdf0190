import collections
import enum
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from tensordict import TensorDict
from torchvision import tv_tensors

import tdaug as ta
from tdaug.store.records import decode_record, encode_record, read_header
from tdaug.store.values import find_type
from tests.store.comparing import assert_same

Point = collections.namedtuple("Point", "y x")


class Band(enum.Enum):
    INFRARED = "ir"


@dataclass(frozen=True)
class Camera:
    focal: float
    band: Band


class Scan(tv_tensors.Image):
    pass


def stored(sample):
    record, names = encode_record(sample, 0)
    types = {name: find_type(name) for name in names}
    return decode_record(*read_header(np.frombuffer(record, np.uint8), 0), types)


@pytest.mark.parametrize(
    "dtype",
    "bool uint8 int8 int16 uint16 int32 int64 float16 bfloat16 float32 float64 complex64".split(),  # noqa: SIM905
)
@pytest.mark.parametrize("key", ["image", "mask"])
def test_every_dtype_shape_and_stride(dtype, key):
    values = (torch.arange(2 * 9 * 8 * 3) // 50).to(getattr(torch, dtype)).view(2, 9, 8, 3)
    for tensor in (
        values,
        values.movedim(-1, -3),
        values[:, ::2, 1],
        values[1, 1, :1, 1],
        values[1, 1, 1, 1],
        values[:0],
        values[:1, :1].expand(4, 5, 8, 3),
    ):
        sample = ta.Sample({key: tensor}, [])
        assert_same(stored(sample), sample)


@given(npst.arrays(st.sampled_from([bool, np.uint8, np.int64, np.float32]), (3, 9, 11)))
def test_any_mask_comes_back(array):
    sample = ta.Sample({"masks": tv_tensors.Mask(array)}, [])
    assert_same(stored(sample), sample)


def test_masks_are_compact():
    masks = ta.datasets.Shapes(1, masks=True)[0]["masks"]
    assert len(encode_record({"masks": masks}, 0)[0]) < masks.numel() / 25
    noise = torch.rand(4, 200, 200) > 0.5
    assert len(encode_record({"masks": noise}, 0)[0]) < noise.numel() / 7


def test_interleaved_pixels_stay_interleaved():
    sample = ta.datasets.Shapes(1, 32)[0]
    assert stored(sample)["image"].stride() == (1, 96, 3)


@pytest.mark.parametrize(
    "value",
    [
        *(
            None,
            True,
            2**80,
            0.1,
            float("nan"),
            float("-inf"),
            "",
            "żółw\0\n\udc80",
            b"\0\xff",
            b"",
        ),
        *([], (1, [2, "3"]), {"tensor": 1, (1, 2): {"fields": None}}, {3, "a"}, frozenset([1])),
        *(torch.Size([2, 3]), torch.ones(2), Path("a/b"), Point(1, 2), Camera(2.5, Band.INFRARED)),
        *(np.float32(0.1), np.arange(6).reshape(2, 3).T, np.array(["ab", "c"]), np.zeros((0, 2))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_subclass_keeps_its_attributes(value):
    scan = Scan(torch.zeros(1, 2, 2))
    scan.note = value
    sample = ta.Sample({"image": scan}, [])
    assert_same(stored(sample), sample)


def test_a_class_defined_in_a_function():
    class Local(tv_tensors.Mask):
        pass

    assert type(stored({"mask": Local(torch.zeros(2, 2))})["mask"]) is Local


def test_structure_and_metadata():
    boxes = tv_tensors.BoundingBoxes(
        torch.ones(2, 5), format="CXCYWHR", canvas_size=(7, 9), clamping_mode="hard"
    )
    sample = ta.Sample(
        {
            "objects": TensorDict({"boxes": boxes, "names": ["a", "b"]}, [2]),
            "a.b/../c": {"deep": {"points": tv_tensors.KeyPoints([[1, 2]], canvas_size=(7, 9))}},
            "nothing": TensorDict(),
            "words": ["x", "y", "z"],
            "seg": torch.zeros(7, 9),
        },
        [],
        device="cpu",
        roles={"seg": ta.roles.Mask(fill=255), ("objects", "names"): ta.roles.PerObject()},
    )
    assert_same(stored(sample), sample)


def test_clips_keep_their_batch_dims():
    dense = ta.Sample({"image": torch.ones(2, 3, 4, 4), "name": "x"}, [2], names=["time"])
    ragged = torch.stack(list(ta.datasets.Shapes(3, 32)))
    ragged.names = ["time"]
    for clip in (dense, ragged):
        assert_same(stored(clip), clip)


@pytest.mark.parametrize("value", [object(), PIL.Image.new("L", (1, 1)), torch.eye(2).to_sparse()])
def test_what_would_need_a_pickle_is_refused_by_key(value):
    with pytest.raises(TypeError, match="'odd' cannot be stored"):
        encode_record(ta.Sample({"odd": value}, []), 0)


@pytest.mark.parametrize("name", ["pathlib:Path", "os:getcwd", "colorsys_not_imported:Thing"])
def test_a_store_can_name_only_data_classes(name):
    assert find_type(name) is None


def test_a_change_to_any_byte_or_to_the_index_is_noticed():
    record = np.frombuffer(encode_record({"image": torch.rand(3, 30, 30)}, 5)[0], np.uint8)
    assert read_header(record, 5) and not read_header(record, 6)
    for position in range(len(record)):
        record[position] ^= 1 << position % 8
        assert not read_header(record, 5)
        record[position] ^= 1 << position % 8
