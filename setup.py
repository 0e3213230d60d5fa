"""Installs with colcon, as an ament_python package, and with pip."""

import xml.etree.ElementTree as ET
from pathlib import Path

from setuptools import find_packages, setup

NAME = "yolov8b_star"
HERE = Path(__file__).resolve().parent
MANIFEST = ET.parse(HERE / "package.xml")
SHARED = ("launch", "config", "config/robots", "config/cameras", "config/grippers", "urdf", "worlds", "worlds/meshes")


def files(folder: str) -> list[str]:
    """The files directly in a folder of the project."""
    return [f"{folder}/{path.name}" for path in sorted((HERE / folder).iterdir()) if path.is_file()]


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["weights/*", "harvest/report.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", files("resource")),
        (f"lib/{NAME}", files("nodes")),
        (f"share/{NAME}", ["package.xml"]),
        *((f"share/{NAME}/{folder}", files(folder)) for folder in SHARED),
    ],
    install_requires=(HERE / "requirements.txt").read_text().split(),
    extras_require={
        "train": [
            "torch>=2.10",
            "ultralytics-opencv-headless>=8.4",
            "timm>=1.0",
            "torch-pruning>=1.6",
            "safetensors",
            "onnx",
            "onnxruntime",
            "nncf>=3.4",
            "matplotlib",
        ],
        "cuda": ["onnxruntime-gpu[cuda,cudnn]>=1.21"],
    },
    entry_points={"console_scripts": [f"yolov8b-star = {NAME}.cli.main:main"]},
)
