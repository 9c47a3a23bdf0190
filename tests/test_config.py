import json
from dataclasses import dataclass

import pytest
import torch
import yaml
from torchvision import tv_tensors as tv

import tdaug as ta
from tests.transforms.test_contract import NAMES, build

ROLES = {("a", "kp"): ta.roles.Keypoints(ta.roles.COCO_FLIP), "b": ta.roles.Boxes("xywh", True)}
STEPS = [ta.Pad(2, fill={tv.Image: (1, 2, 3), tv.Mask: 255}), ta.ToDtype({tv.Mask: torch.int64})]
PIPELINES = {
    **{
        name: lambda name=name: build(name)
        for name in NAMES
        if name not in ("Lambda", "LinearTransformation")
    },
    **{name: getattr(ta.presets, name) for name in ta.presets.__all__},
    "options": lambda: ta.Compose(
        STEPS, roles=ROLES, keys=[("a", "kp")], min_size=1e-05, record=True
    ),
    "matrix": lambda: ta.LinearTransformation(torch.rand(3, 3), torch.rand(3)),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_round_trip(name):
    aug = PIPELINES[name]()
    config = ta.to_config(aug)
    for data in (config, json.dumps(config), yaml.safe_dump(config)):
        assert ta.from_config(data) == aug


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ({"transform": "RandomCorp"}, "nearest is 'RandomCrop'"),
        ({"transform": "os.system"}, "not a known transform"),
        ({"transform": "Resize", "args": {"sise": 3}}, "nearest is 'size'"),
        ({"transform": "Resize", "size": 3}, "not a known key"),
        ({"transform": "ToDtype", "args": {"dtype": {"dtype": "load"}}}, "not a known dtype"),
        ({"transform": "ToDtype", "args": {"dtype": {"dtype": "half", "scale": 1}}}, "'scale'"),
        ({"transform": "Compose", "args": {"roles": {"seg": {"role": "Mask"}}}}, "items: "),
    ],
)
def test_unknown_names_are_reported(pipeline, message):
    with pytest.raises(ValueError, match=message):
        ta.from_config({"version": 1, "pipeline": pipeline})


def test_other_versions_and_functions_are_refused():
    with pytest.raises(ValueError, match="version 2"):
        ta.from_config({**ta.to_config(ta.Resize(3)), "version": 2})
    with pytest.raises(TypeError, match=r"transforms\[0\]"):
        ta.to_config(ta.Compose([print]))


def test_a_source_is_given_again():
    source = ta.datasets.Shapes(3)
    config = ta.to_config(ta.Mosaic(32, source=source))
    assert ta.from_config(config, source=source).source is source
    with pytest.raises(ValueError, match="source=dataset"):
        ta.from_config(config)


def test_a_users_transform_has_to_be_registered():
    @dataclass(frozen=True)
    class Mine(ta.Transform):
        amount: float

    with pytest.raises(TypeError, match="register"):
        ta.to_config(Mine(2))
    assert ta.from_config(ta.to_config(ta.register(Mine)(2))) == Mine(2)
