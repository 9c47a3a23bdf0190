import pytest
import torch
from tensordict import TensorDict

import tdaug as ta
from tests.devices.comparing import DETECT, FLOATS, JITTER, annotated, moved
from tests.samples import close, noise, reference

STEPS = {
    "copies": [ta.RandomCrop(6, 2, padding_mode="reflect"), ta.RandomHorizontalFlip(), ta.Pad(1)],
    "resize": [ta.RandomApply([ta.Pad(2, 0.5)]), ta.RandomResizedCrop(5, interpolation="bicubic")],
    "warp": [ta.RandomCrop(6), ta.RandomApply([ta.RandomAffine(40, scale=(0.5, 1.2), fill=0.5)])],
    "bend": [ta.ElasticTransform(20.0, 2.0), ta.RandomPerspective()],
    "colour": [ta.RandomApply([JITTER]), ta.RandomChannelPermutation(), FLOATS[1]],
    "filter": [ta.RandomResize(5, 9), JITTER, ta.GaussianBlur(3), ta.Resize((4, 4))],
}


def midtones(*shape):
    return (noise(*shape, dtype=torch.float64) * 0.3 + 0.3).requires_grad_()


@pytest.mark.parametrize("name", STEPS)
def test_gradcheck_on_a_batch(name):
    def run(image):
        return ta.Compose(STEPS[name])(TensorDict(image=image, batch_size=[5]), seed=0)["image"]

    assert torch.autograd.gradcheck(run, midtones(5, 3, 7, 8), fast_mode=True)


def test_a_resize_has_a_second_derivative():
    def run(image):
        return ta.RandomResizedCrop(5)(TensorDict(image=image, batch_size=[2]), seed=0)["image"]

    assert torch.autograd.gradgradcheck(run, midtones(2, 1, 7, 8), fast_mode=True)


def test_gradcheck_on_samples_of_different_sizes():
    def run(*images):
        batch = ta.collate([{"image": image} for image in images])
        return ta.Compose([JITTER, *STEPS["resize"]])(batch, seed=0)["image"]

    images = midtones(3, 7, 8), midtones(3, 6, 9), midtones(3, 7, 8)
    assert torch.autograd.gradcheck(run, images, fast_mode=True)


def test_one_image_is_fused_and_has_the_gradient_of_the_reference():
    image, steps = midtones(3, 20, 24), [ta.RandomResizedCrop(9), JITTER, FLOATS[1]]
    [only] = [line for line in ta.Compose(steps).explain(image).splitlines() if "(torch)" in line]
    assert "separable resize" in only and "colour pass" in only
    outs = [aug(image, seed=0) for aug in (ta.Compose(steps), reference(*steps))]
    close(*outs, atol=1e-12)
    close(*(torch.autograd.grad(out.square().sum(), image)[0] for out in outs), atol=1e-10)


def test_gradients_reach_depth_flow_and_rows_of_objects():
    samples = [annotated(i).exclude("depth") for i in (2, 4)]
    for sample in samples:
        sample["depth"] = torch.ones(26, 30, requires_grad=True)
        sample["scores"] = torch.ones(len(sample["boxes"]), requires_grad=True)
        sample["flow"].requires_grad_()
    out = ta.Compose([ta.Crop(0, 0, 10, 12), ta.RandomHorizontalFlip(1)])(torch.stack(samples))
    (out["depth"].sum() + out["flow"].sum() + torch.cat(out["scores"]).sum()).backward()
    for sample, result in zip(samples, out, strict=True):
        assert sample["depth"].grad.sum() == 120
        assert sample["flow"].grad.sum((1, 2)).tolist() == [-120, 120]
        assert sample["scores"].grad.nonzero()[:, 0].tolist() == result["labels"].tolist()


def test_gradients_on_a_device(device):
    image, aug = noise(4, 3, 26, 30, dtype=torch.float32), ta.Compose(DETECT)
    grads = []
    for where in (device, "cpu"):
        batch = moved(ta.Sample({"image": image.clone()}, [4]), where)
        out = aug(batch.set("image", leaf := batch["image"].requires_grad_()), seed=0)["image"]
        grads.append(torch.autograd.grad(out.sum(), leaf)[0].cpu())
    assert grads[0].any()
    close(*grads, atol=1e-2)
