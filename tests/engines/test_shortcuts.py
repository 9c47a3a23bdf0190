"""Passes that skip the row of floats give what the general way gives."""

import os
import platform
import subprocess
import sys

import pytest
import torch

import tdaug as ta
from tdaug.engines.cpu import shortcuts
from tests.samples import close, interleaved, noise

RUNS = {
    "invert": [ta.RandomInvert(1)],
    "several": [ta.RandomGamma(p=1), ta.RandomPosterize(5, 1), ta.RandomSolarize(99, 1)],
    "reordered": [ta.RGBShift(p=1), ta.RandomChannelPermutation(), ta.RGBShift(p=1)],
    "stretched": [ta.RandomAutocontrast(1), ta.RandomChannelPermutation()],
    "channels": [ta.RandomChannelPermutation()],
    "grey": [ta.Grayscale(1)],
    "three greys": [ta.RandomGrayscale(1)],
}


@pytest.mark.parametrize("name", RUNS)
def test_shortcuts_equal_the_general_way(name, monkeypatch):
    aug, recolour, taken = ta.Compose(RUNS[name]), shortcuts.recolour, []

    def spy(*args):
        taken.append(recolour(*args))
        return taken[-1]

    for size in ((130, 141), (900, 19)):
        image = noise(3, *size) // torch.tensor([1, 2, 9], dtype=torch.uint8).view(3, 1, 1) | 4
        monkeypatch.setattr(shortcuts, "recolour", lambda *args: False)
        want = aug(image, seed=1)
        monkeypatch.setattr(shortcuts, "recolour", spy)
        for given in (image, interleaved(image), image.mT.contiguous().mT):
            got = aug(given, seed=1)
            assert taken[-1]
            close(got, want, atol=1)
            assert (got != want).float().mean() < 0.002 * (
                "grey" in name or name == "stretched"
            ) + 1e-9


def test_a_statistic_is_taken_at_its_own_step():
    image = noise(3, 130, 141) // 2
    out = ta.Compose([ta.RandomInvert(1), ta.RandomAutocontrast(1)])(image)
    close(out, (127 - image) * (255 / 127), atol=0.51)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize("features", ["+sse2", "+avx,+avx2", "+avx,+avx2,+avx512f,+avx512bw"])
def test_tables_on_older_processors(features):
    from llvmlite.binding import get_host_cpu_features

    if not all(get_host_cpu_features().get(name[1:]) for name in features.split(",")):
        pytest.skip("this processor lacks them")
    code = (
        "import torch, tdaug as ta; from torchvision.transforms.v2.functional import equalize;"
        "x = (torch.rand(3, 130, 141) ** 2 * 256).byte();"
        "assert ta.RandomInvert(1)(x).equal(255 - x) and ta.RandomEqualize(1)(x).equal(equalize(x))"
    )
    env = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
