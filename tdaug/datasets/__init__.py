"""Map-style datasets of Samples."""

from tdaug.datasets.base import Dataset
from tdaug.datasets.coco import Coco
from tdaug.datasets.shapes import Shapes
from tdaug.datasets.voc import Voc
from tdaug.datasets.wrapping import wrap
from tdaug.datasets.yolo import Yolo

__all__ = ["Coco", "Dataset", "Shapes", "Voc", "Yolo", "wrap"]
