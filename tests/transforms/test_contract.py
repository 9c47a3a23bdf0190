"""What every exported transform promises. A new one is covered by being exported.

If it needs arguments, or breaks a promise on purpose, say so in the tables at the top.
"""

import copy
import dataclasses
import inspect
import pickle

import pytest
import torch
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

import tdaug as ta
from tests.samples import boxes, close, interleaved, noise, painted, smooth

SIZE = (23, 31)
FLIP, SHRINK = ta.RandomHorizontalFlip(), ta.Resize(12)


def turned_and_back(leaf):
    return leaf.transpose(-1, -2).clone().transpose(-1, -2)


# Positional arguments, for the transforms that do nothing without them. `p=1` is added for all.
ARGUMENTS = {
    "AtLeastOneBBoxRandomCrop": (14,),
    "CenterCrop": (14,),
    "ClassBalancedCrop": (14,),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "Compose": ([FLIP, SHRINK],),
    "ConvertBoundingBoxFormat": ("CXCYWH",),
    "Crop": (2, 3, 14, 15),
    "FiveCrop": (1,),
    "GaussianBlur": (3,),
    "JPEG": ((50, 90),),
    "Lambda": (turned_and_back,),
    "Letterbox": (20,),
    "LinearTransformation": (torch.eye(3 * 23 * 31).flip(0), torch.zeros(3 * 23 * 31)),
    "Mosaic": (32,),
    "Normalize": (0.5, 0.25),
    "Pad": (3,),
    "PadIfNeeded": (28,),
    "RandomAdjustSharpness": (2,),
    "RandomAffine": (20, (0.1, 0.1), (0.9, 1.1)),
    "RandomApply": ([SHRINK],),
    "RandomChoice": ([FLIP, SHRINK],),
    "RandomCrop": (14, None, True),
    "RandomOrder": ([FLIP, SHRINK],),
    "RandomPosterize": (4,),
    "RandomResize": (10, 40),
    "RandomResizedCrop": (14,),
    "RandomRotation": (30,),
    "RandomShortestSize": ((12, 16, 30),),
    "RandomSizeCrop": (10, 20),
    "RandomStretch": (14,),
    "RandomSolarize": (0.5,),
    "Resize": (12,),
    "ScaleJitter": ((30, 30),),
    "Schedule": (SHRINK, (0, 2)),
    "SetClampingMode": ("hard",),
    "SomeOf": ([FLIP, SHRINK, ta.Pad(1)], 2),
    "TenCrop": (1,),
    "ToDtype": (torch.float32, True),
    "TopDownCrop": (14,),
    "UniformTemporalSubsample": (2,),
}
ABSTRACT = {"Transform"}
ONLY_FLOATS = {"LinearTransformation", "Normalize"}
ONLY_BYTES = set()
ONLY_ONE_SIZE = {"LinearTransformation"}
ONLY_VIDEO = {"UniformTemporalSubsample"}
NEEDS_OBJECTS = {"AtLeastOneBBoxRandomCrop", "BBoxSafeRandomCrop", "RandomIoUCrop"}
CHANGES_TYPES = {"ToPILImage", "ToPureTensor"}
CHANGES_DTYPE = {"ToDtype", "ToPILImage"}
ADDS_A_DIM = {"FiveCrop", "TenCrop"}
NOT_PRINTABLE = {"LinearTransformation"}
NOT_PER_SAMPLE = {"CopyPaste", "CutMix", "MixUp", "Mosaic", "TopDownCrop", "Views"}
"""These need partners or one object, or make new keys, so their own tests cover their calls."""

NAMES = sorted(
    name
    for name, value in vars(ta).items()
    if inspect.isclass(value) and issubclass(value, ta.Transform) and name not in ABSTRACT
)
every = pytest.mark.parametrize("name", NAMES)
every_call = pytest.mark.parametrize("name", [n for n in NAMES if n not in NOT_PER_SAMPLE])


class Photo(tv.Image):
    pass


def build(name):
    if name == "Views":
        return ta.Views(a=FLIP, b=SHRINK)
    p = inspect.signature(getattr(ta, name)).parameters.get("p")
    always = {"p": 1.0} if p is not None and isinstance(p.default, float) else {}
    return getattr(ta, name)(*ARGUMENTS.get(name, ()), **always)


def sample_for(name, size=SIZE, objects=2, dtype=None):
    """A sample with a leaf of nearly every role, whose image this transform can take."""
    height, width = size
    dtype = dtype or (torch.float32 if name in ONLY_FLOATS else torch.uint8)
    image = v2.functional.to_dtype(smooth(height, width), dtype, scale=True)
    image = (torch.stack([image] * 3) if name in ONLY_VIDEO else image).as_subclass(Photo)
    image.camera = "left"
    rows = [[0, 0, width // 2 + 1, height // 2 + 1], [width // 3, height // 3, width, height]]
    leaves = {
        "image": image,
        "boxes": boxes(rows[:objects], size),
        "masks": painted(size, rows[:objects]),
        "keypoints": noise(objects, 17, 3, dtype=torch.float32) * min(size),
        "labels": torch.arange(objects),
        "mask": tv.Mask(noise(*size).long() // 64),
        "depth": noise(*size, dtype=torch.float32),
        "flow": noise(2, *size, dtype=torch.float32),
        "label": torch.tensor(7),
        "path": "a.jpg",
    }
    return ta.Sample(leaves, roles={"keypoints": ta.roles.Keypoints(ta.roles.COCO_FLIP)})


def singles(out):
    return [each for row in out.unbind(0) for each in singles(row)] if out.batch_size else [out]


def values(leaf):
    if isinstance(leaf, torch.Tensor):
        return leaf.as_subclass(torch.Tensor).double()
    return leaf if isinstance(leaf, str) else values(ta.to_image(leaf))


def differing(one, other):
    """The keys at which two results differ."""
    pairs = [
        (key, values(a[key]), values(b[key]))
        for a, b in zip(singles(one), singles(other), strict=True)
        for key in {*a.keys(), *b.keys()}
    ]
    return {key for key, a, b in pairs if not (a == b if isinstance(a, str) else a.equal(b))}


def check_consistent(out):
    for each in singles(out):
        size = tuple(values(each["image"]).shape[-2:])
        count = len(each["boxes"])
        assert tuple(getattr(each["boxes"], "canvas_size", size)) == size
        assert each["boxes"].shape == (count, 4) and each["labels"].shape == (count,)
        assert each["masks"].shape == (count, *size) and each["keypoints"].shape == (count, 17, 3)
        assert each["mask"].shape == each["depth"].shape == each["flow"].shape[1:] == size
        assert values(each["image"]).isfinite().all() and each["boxes"].isfinite().all()
        assert each["label"] == 7 and each["path"] == "a.jpg"


def check_alike(first, second):
    for one, other in zip(singles(first), singles(second), strict=True):
        for key in ("boxes", "keypoints", "labels"):
            close(one[key], other[key])
        # In float32 a pixel centre that lies on a border may fall to either side.
        for key in ("masks", "mask", "depth", "flow"):
            assert (one[key] != other[key]).sum() <= 0.005 * one[key].numel(), key
        assert (values(one["image"]) - values(other["image"])).abs().mean() < (
            1e-4 if getattr(one["image"], "dtype", None) == torch.float32 else 1
        )


@every_call
def test_the_input_is_unchanged_and_not_aliased(name):
    sample, before = sample_for(name), sample_for(name)
    for seed in range(3):
        for out in singles(build(name)(sample, seed=seed)):
            for key, leaf in out.items():
                if isinstance(leaf, torch.Tensor) and leaf is not sample[key]:
                    leaf.fill_(99)
        assert not differing(sample, before)
        assert sample["boxes"].__dict__ == before["boxes"].__dict__


@every_call
def test_types_are_kept(name):
    sample = sample_for(name)
    result = build(name)(sample, seed=0)
    assert type(result) is (ta.Batch if name in ADDS_A_DIM else ta.Sample)
    check_consistent(result)
    for out in singles(result) if name not in CHANGES_TYPES else ():
        assert out["image"].camera == "left"
        for key in sample.keys():  # noqa: SIM118
            assert type(out[key]) is type(sample[key]), key
            if key != "path" and not (key == "image" and name in CHANGES_DTYPE):
                assert out[key].dtype == sample[key].dtype, key


@every_call
def test_no_objects_alone_and_in_a_batch(name):
    empty, aug = sample_for(name, objects=0), build(name)
    alone = aug(empty, seed=0)
    batch = ta.Collate(aug)([empty, sample_for(name), empty])
    mapped = ta.collate([empty, empty]).map(aug, num_workers=0)
    for out in (alone, batch, mapped):
        check_consistent(out)
    assert not any(len(out["boxes"]) for each in (alone, batch[2], mapped) for out in singles(each))


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (9, 1), (2, 3)])
@every_call
def test_tiny_images(name, size):
    if name in ONLY_ONE_SIZE:
        with pytest.raises(ta.RoleError, match="'image'"):
            build(name)(sample_for(name, size))
        return
    for backend in ("cpu", "torch"):
        for seed in range(2):
            aug = ta.Compose([build(name)], backend=backend)
            check_consistent(aug(sample_for(name, size), seed=seed))


def spread_out(leaf):
    return leaf.repeat_interleave(2, -1).repeat_interleave(2, -2)[..., ::2, ::2]


def column_major(leaf):
    return leaf.mT.contiguous().mT


@every_call
def test_strides_do_not_matter(name):
    sample, aug = sample_for(name), build(name)
    want = aug(sample, seed=0)
    for restride in (spread_out, column_major, interleaved):
        strided = sample.copy()
        for key in ("image", "masks", "flow", "keypoints", "mask", "depth", "boxes"):
            if restride is not interleaved or sample[key].dim() >= 3:
                strided[key] = ta.containers.retype(restride(sample[key]), sample[key])
        assert not differing(aug(strided, seed=0), want), restride.__name__


@pytest.mark.parametrize(
    "dtype", [torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
@every_call
def test_every_image_dtype(name, dtype):
    sample, aug = sample_for(name, dtype=dtype), build(name)
    wide_colour = name == "ToPILImage" and dtype == torch.uint16
    if name in ONLY_BYTES or (name in ONLY_FLOATS and not dtype.is_floating_point) or wide_colour:
        with pytest.raises(ta.RoleError, match="'image'"):
            aug(sample)
        return
    out = aug(sample, seed=0)
    check_consistent(out)
    assert name in CHANGES_DTYPE or out["image"].dtype == dtype


@every
def test_it_is_a_value(name):
    aug = build(name)
    for twin in (build(name), pickle.loads(pickle.dumps(aug)), copy.deepcopy(aug)):
        assert twin == aug and hash(twin) == hash(aug)
    assert aug != ta.Pad(99)
    for field in [*(field.name for field in dataclasses.fields(aug)), "anything"]:
        with pytest.raises(AttributeError):
            setattr(aug, field, None)
    assert type(aug).__doc__ and not type(aug).__doc__.startswith(f"{name}(")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_PRINTABLE])
def test_it_prints_as_its_constructor_call(name):
    aug = build(name)
    assert eval(repr(aug), {**globals(), **vars(ta), **vars(ta.roles)}) == aug


@every_call
def test_a_seed_decides_all_and_a_call_leaves_no_trace(name):
    sample, aug = sample_for(name), build(name)
    attributes, state = dict(vars(aug)), torch.get_rng_state()
    first = aug(sample, seed=5)
    assert torch.equal(torch.get_rng_state(), state)
    aug(sample, seed=6)
    assert not differing(first, aug(sample, seed=5))
    assert not differing(first, pickle.loads(pickle.dumps(aug))(sample, seed=5))
    assert all(vars(aug)[key] is attributes[key] for key in vars(aug))
    outs = []
    for _ in range(2):
        torch.manual_seed(3)
        outs.append(aug(sample))
    assert not differing(*outs)


@every_call
def test_fused_is_unfused(name):
    steps = [ta.Pad((2, 0, 0, 1)), ta.RandomVerticalFlip(1), ta.CenterCrop(SIZE), build(name)]
    steps += [ta.RandomHorizontalFlip(1), ta.Pad(2)]
    sample = sample_for(name)
    for seed in range(3):
        fused = ta.Compose(steps)(sample, seed=seed)
        for options in ({"fuse": False}, {"fuse": False, "backend": "torch"}):
            plain = ta.Compose(steps, **options)(sample, seed=seed)
            check_alike(fused, plain)


@every_call
def test_the_engines_agree_on_a_batch(name):
    batch = ta.collate([sample_for(name, objects=count) for count in (2, 0, 1)])
    cpu, device = (ta.Compose([build(name)], backend=b)(batch, seed=0) for b in ("cpu", "torch"))
    check_alike(cpu, device)


@every_call
def test_a_dense_batch_gives_what_a_lazy_one_does(name):
    loose = ["image", "mask", "depth", "flow", "label"]
    samples = [sample_for(name) for _ in range(3)]
    samples[1]["mask"] = tv.Mask(samples[1]["mask"].sort().values.flip(-1))
    lazy = ta.collate(samples if name in NEEDS_OBJECTS else [s.select(*loose) for s in samples])
    assert not differing(build(name)(lazy.contiguous(), seed=0), build(name)(lazy, seed=0))


LEFT_OUT = {"ConvertImageDtype", "PILToTensor", "ToTensor", "Transform"}
THEIRS = sorted(
    name
    for name, value in vars(v2).items()
    if inspect.isclass(value) and issubclass(value, v2.Transform) and name not in LEFT_OUT
)


def plain_default(value):
    value = getattr(value, "value", value)
    return tuple(value) if isinstance(value, list) else value


@pytest.mark.parametrize("name", sorted(set(THEIRS) - {"CutMix", "MixUp"}))
def test_torchvision_s_class_is_here_with_its_arguments(name):
    ours, theirs = (
        list(inspect.signature(getattr(lib, name)).parameters.values()) for lib in (ta, v2)
    )
    assert name in ta.__all__
    assert [(p.name, p.kind) for p in ours[: len(theirs)]] == [(p.name, p.kind) for p in theirs]
    for mine, other in zip(ours, theirs, strict=False):
        if (mine.name, plain_default(other.default)) != ("interpolation", "nearest"):
            assert plain_default(mine.default) == plain_default(other.default), mine.name
    assert all(extra.default is not extra.empty for extra in ours[len(theirs) :])
