"""Shards as Ray tasks, on a private instance that stays on loopback."""

import importlib.util
import tempfile

import pytest

import tdaug as ta
from tests.store.comparing import files_of

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray")

AUG = ta.Compose([ta.RandomResizedCrop(24), ta.ColorJitter(0.4)])
SHAPES = ta.datasets.Shapes(40, 32, masks=True, keypoints=True, transform=ta.RandomAffine(20))


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only, on Linux too
    import ray

    return ray


@pytest.fixture
def cluster(ray, monkeypatch):
    # Even with usage statistics off, this server would query cloud metadata addresses.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    with tempfile.TemporaryDirectory() as folder:  # short, because it holds sockets
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100_000_000,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield
        finally:
            ray.shutdown()


def test_ray_is_never_started_unasked(ray, tmp_path):
    with pytest.raises(RuntimeError, match=r"ray\.init"):
        ta.save(SHAPES, tmp_path, engine="ray")


@pytest.mark.slow
def test_ray_writes_and_resumes_the_same_store(cluster, tmp_path):
    def failing(sample):
        if sample["image_id"] == 25:
            raise ZeroDivisionError
        return AUG(sample)

    for name, engine in (("a", "local"), ("b", "ray")):
        ta.save(SHAPES, tmp_path / name, AUG, seed=1, engine=engine)
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")

    ta.save(SHAPES, tmp_path / "c", lambda sample: AUG(sample), seed=1)
    with pytest.raises(ZeroDivisionError):
        ta.save(SHAPES, tmp_path / "d", failing, seed=1, engine="ray")
    with pytest.raises(ta.DataError, match="incomplete"):
        ta.load(tmp_path / "d")
    ta.save(
        SHAPES, tmp_path / "d", lambda sample: AUG(sample), 1, seed=1, engine="ray", resume=True
    )
    assert files_of(tmp_path / "c") == files_of(tmp_path / "d")
