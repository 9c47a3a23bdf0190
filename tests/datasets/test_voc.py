from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision.datasets import VOCDetection

import tdaug as ta
from tdaug.datasets import Voc

XML = """<annotation>
<filename>renamed since.png</filename>
<size><width>40</width><height>20</height></size>
<object>
  <name> person </name><difficult>1</difficult>
  <part><name>hand</name>
    <bndbox><xmin>2</xmin><ymin>3</ymin><xmax>4</xmax><ymax>5</ymax></bndbox></part>
  <bndbox><ymax>15</ymax><xmax>30.5</xmax><ymin>2</ymin><xmin>1</xmin></bndbox>
</object>
<object>
  <name>café</name><difficult/>
  <bndbox><xmin>5</xmin><ymin>6</ymin><xmax>7</xmax><ymax>8</ymax></bndbox>
</object>
</annotation>"""


@pytest.fixture
def voc(tmp_path):
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (tmp_path / folder).mkdir(parents=True)
    for name in "ab":
        PIL.Image.new("RGB", (40, 20)).save(tmp_path / f"JPEGImages/{name}.png")
    (tmp_path / "Annotations/b.xml").write_text("<annotation/>")

    def make(xml=XML, encoding="utf-8", **options):
        (tmp_path / "Annotations/a.xml").write_text(xml, encoding=encoding)
        return Voc(tmp_path, **options)

    return make


@pytest.mark.parametrize(
    ("xml", "encoding"),
    [
        (XML, "utf-8"),
        (XML.replace("\n", "\r\n"), "utf-8-sig"),
        (XML, "utf-16"),
        ('<?xml version="1.0" encoding="windows-1252"?>' + XML, "cp1252"),
        (XML.replace(">40<", ">0<").replace(">20<", ">0<"), "utf-8"),
    ],
)
def test_difficult_objects_are_kept_and_parts_are_not_objects(voc, xml, encoding):
    dataset = voc(xml, encoding)
    sample, empty = dataset
    assert sample["boxes"].tolist() == [[1, 2, 30.5, 15], [5, 6, 7, 8]]
    assert sample["difficult"].tolist() == [True, False]
    assert dataset.classes == {0: "background", 1: "café", 2: "person"}
    assert sample["labels"].tolist() == [2, 1] and empty["boxes"].shape == (0, 4)


def test_a_split_keeps_the_labels_of_the_whole(voc, tmp_path):
    (tmp_path / "ImageSets/Main/val.txt").write_text("b\n")
    dataset = voc(split="val")
    assert len(dataset) == 1 and dataset.classes == voc().classes
    with pytest.raises(ta.DataError, match=r"no split '\.\./val'. It has \['val'\]"):
        voc(split="../val")


def test_classes_can_be_given(voc):
    assert voc(classes=["person", "café"])[0]["labels"].tolist() == [0, 1]
    with pytest.raises(ta.DataError, match=r"a\.xml, line 10: 'café' is not among"):
        voc(classes=["person"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30.5", "30,5", "line 8: <xmax> is '30,5'"),
        ("30.5", "nan", "line 8"),
        ("30.5", "0", "line 4: .*minimum above"),
        ("<xmin>5</xmin>", "", "line 10: .*xmin"),
        ("café", "", "line 10: .*<name>"),
        (">1</difficult>", ">maybe</difficult>", "line 4: <difficult>"),
        ("</annotation>", "", "not valid XML.*line 14"),
        ("annotation>", "annotations>", "line 1: a VOC file"),
        (
            "<difficult/>",
            "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>",
            "line 10: the box is rotated",
        ),
    ],
)
def test_a_bad_file_names_its_line(voc, old, new, message):
    with pytest.raises(ta.DataError, match=rf"a\.xml.*{message}"):
        voc(XML.replace(old, new))


def test_an_image_must_exist_and_have_its_stated_size(voc, tmp_path):
    with pytest.raises(ta.DataError, match=r"a\.png is 40 wide.*a\.xml says 80 wide"):
        voc(XML.replace(">40<", ">80<"))[0]
    (tmp_path / "JPEGImages/a.png").unlink()
    with pytest.raises(ta.DataError, match=r"a\.xml: its image renamed since\.png was not found"):
        voc()


@pytest.mark.parametrize("export", ["pascal", "cvat", "labelimg", "labelme"])
def test_real_exports_match_torchvisions_parser(data, export):
    dataset = Voc(data / "voc" / export)
    for sample, xml in zip(dataset, sorted((data / "voc" / export).rglob("*.xml")), strict=True):
        objects = VOCDetection.parse_voc_xml(ElementTree.parse(xml).getroot())["annotation"]
        objects = objects["object"]
        boxes = [[float(o["bndbox"][s]) for s in ("xmin", "ymin", "xmax", "ymax")] for o in objects]
        assert torch.equal(sample["boxes"], torch.tensor(boxes))
        assert [dataset.classes[n] for n in sample["labels"].tolist()] == [
            o["name"] for o in objects
        ]
        assert sample["difficult"].tolist() == [o.get("difficult") == "1" for o in objects]


def test_pascals_files_get_pascals_labels(data):
    classes = Voc(data / "voc/pascal").classes
    assert (len(classes), classes[15]) == (21, "person")


def test_real_class_masks_keep_their_indices(data):
    sample = Voc(data / "voc/labelme", mask=True)[0]
    expected = np.array(PIL.Image.open(data / "voc/labelme/SegmentationClass/2011_000003.png"))
    assert np.array_equal(sample["mask"], expected) and sample.roles["mask"].fill == 255
