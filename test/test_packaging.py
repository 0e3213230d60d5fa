import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

from yolov8b_star import __version__
from yolov8b_star.ros.graph import BAG_WRITER, BRIDGE, STACK

PROBE = """
import sys
sys.modules.update(dict.fromkeys(["rclpy", "gz", "torch", "ultralytics", "matplotlib"]))
import yolov8b_star.cli.detect, yolov8b_star.cli.harvest, yolov8b_star.cli.replay, yolov8b_star.cli.calibrate
import yolov8b_star, yolov8b_star.files, yolov8b_star.profiles
yolov8b_star.Detector(), yolov8b_star.SwayPredictor(), yolov8b_star.profiles.Profiles.load("xarm6", "zed")
print(yolov8b_star.files.share("worlds/meshes/fruit.obj"))
"""


@pytest.mark.parametrize("tool", ["wheel", "colcon"])
def test_an_install_is_complete_outside_the_checkout(tmp_path, tool):
    source, prefix = tmp_path / "source", tmp_path / "install"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "install", "log", "__pycache__"))
    commands = {
        "wheel": "pip wheel --no-deps --no-build-isolation --no-index ./source && "
        "pip install --no-deps --no-index --prefix install ./*.whl",
        "colcon": "colcon build --merge-install --base-paths source",
    }
    subprocess.run(commands[tool], shell=True, cwd=tmp_path, check=True, capture_output=True)
    package = next(prefix.glob("lib/python3*/site-packages/yolov8b_star"))
    for name in ("yolov8b_star", "config", "urdf", "worlds", "launch"):
        installed = package.parent if name == "yolov8b_star" else prefix / "share/yolov8b_star"
        files = [path.relative_to(source) for path in (source / name).rglob("*") if path.is_file()]
        assert [path for path in files if not (installed / path).is_file()] == []
    variables = os.environ | {"PYTHONPATH": str(package.parent)}
    outside = {"cwd": tmp_path, "env": variables, "text": True}
    mesh = subprocess.check_output([sys.executable, "-c", PROBE], **outside).strip()
    assert mesh.startswith(str(prefix))
    assert os.path.isfile(mesh)
    assert subprocess.check_output([prefix / "bin/yolov8b-star", "--version"], **outside).strip() == __version__
    assert f"<version>{__version__}</version>" in (prefix / "share/yolov8b_star/package.xml").read_text()
    assert all(os.access(prefix / "lib/yolov8b_star" / name, os.X_OK) for name in (*STACK, BRIDGE, BAG_WRITER))
