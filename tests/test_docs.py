"""The code in the README, the docs, the tutorials and the examples runs, and is up to date."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import PIL.Image
import pytest

import tdaug as ta
from tools import gallery, notebooks, reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICKLY = {"train_segmenter.py": ["--steps", "4", "--scenes", "8"]}
TESTED_ELSEWHERE = {"distributed.py", "quickstart.py", "replay_buffer.py"}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 48}],
    "annotations": [
        {
            "id": 1,
            "image_id": 1,
            "category_id": 1,
            "bbox": [10, 10, 30, 30],
            "segmentation": [[10, 10, 40, 10, 40, 40]],
        }
    ],
    "categories": [{"id": 1, "name": "thing"}],
}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def blocks(path):
    return re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each([page for page in PAGES if blocks(page)])
def test_a_page_runs_from_top_to_bottom(path):
    Path("images").mkdir()
    PIL.Image.new("RGB", (64, 48)).save("images/a.png")
    Path("instances.json").write_text(json.dumps(COCO))
    Path("page.py").write_text("\n".join(blocks(path)), "utf-8")
    assert runpy.run_path("page.py", run_name="__main__")["ta"] is ta


@each(PAGES)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        page = path.parent / target if target else path
        assert page.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run tools/reference.py"


def test_the_gallery_has_every_transform():
    assert gallery.PAGE.read_text("utf-8") == gallery.page(), "run tools/gallery.py"
    shown = {type(each).__name__ for family in gallery.FAMILIES.values() for each in family}
    assert shown | set(gallery.UNSEEN) == set(ta.transforms.__all__) - {"Transform"}


@each(notebooks.SCRIPTS)
def test_a_tutorial_runs_as_a_script(path):
    assert runpy.run_path(str(path), run_name="__main__")["ta"] is ta


@each(notebooks.SCRIPTS)
def test_a_tutorial_runs_as_a_notebook_and_shows_a_picture(path):
    book = nbformat.read(path.with_suffix(".ipynb"), 4)
    assert book.cells == notebooks.notebook(path).cells, "run tools/notebooks.py"
    nbclient.NotebookClient(book, timeout=300).execute()
    assert any("image/png" in o.get("data", ()) for c in book.cells for o in c.get("outputs", ()))


def printed_by(script, *arguments):
    command = [sys.executable, ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, text=True, timeout=300)


@each([p for p in sorted((ROOT / "examples").glob("*.py")) if p.name not in TESTED_ELSEWHERE])
def test_an_example_runs(path):
    assert printed_by(path.name, *QUICKLY.get(path.name, ()))


@pytest.mark.parametrize("real", [False, True])
def test_the_quickstart_prints_its_speed_and_saves_a_picture(real, request):
    coco = [request.getfixturevalue("data") / "coco"] if real else []
    assert printed_by("quickstart.py", *coco).count("images/s") == 3
    assert PIL.Image.open("quickstart.png").width > 1000
