import re

from helpers import ROOT

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import load_config


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_example_plans_to_its_goal():
    names = {}
    exec(examples("architecture.md", "python")[0], names)
    tip = names["planner"].arm.base_from_tip(names["plan"].trajectory.positions[-1])
    assert tip[:3, 3].round(6).tolist() == [0.7, 0.2, 0.4]


def test_the_planning_example_plans_to_its_pose():
    names = {}
    exec(examples("planning.md", "python")[0], names)
    tip = names["planner"].arm.base_from_tip(names["plan"].trajectory.positions[-1])
    assert abs(tip - names["base_from_tip"]).max() < 1e-5


def test_the_yaml_examples_load(tmp_path):
    config, calibration = tmp_path / "config.yaml", tmp_path / "calibration.yaml"
    for path, text in zip((config, calibration), examples("files.md", "yaml"), strict=True):
        path.write_text(text)
    assert load_config(config).planner.speed == 0.5
    (tmp_path / "cell.yaml").write_text(examples("hardware.md", "yaml")[0])
    assert len(load_config(tmp_path / "cell.yaml").planner.keep_out) == 2
    assert Calibration.load(calibration).translation_m == (-0.8, 0.4, 0.45)
