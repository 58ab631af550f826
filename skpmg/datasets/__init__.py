"""Synthetic scenes, folders of images and masks, and the data sets of the papers."""

from skpmg.datasets._folder import load_folder, read_label_map
from skpmg.datasets._published import load_camvid, load_msrc, load_siftflow, load_stanford
from skpmg.datasets._scenes import SCENE_CLASSES, make_scenes
from skpmg.inputs import read_image, read_palette

__all__ = [
    "SCENE_CLASSES",
    "load_camvid",
    "load_folder",
    "load_msrc",
    "load_siftflow",
    "load_stanford",
    "make_scenes",
    "read_image",
    "read_label_map",
    "read_palette",
]
