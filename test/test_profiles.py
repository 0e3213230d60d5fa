"""Profiles, and the arm that is made of a driver's bare URDF."""

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import bare_description

from yolov8b_star import Planner
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import Config, load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.fittings import fitted_arm, planned_arm
from yolov8b_star.geometry import pose, transform
from yolov8b_star.planning.scene import Scene
from yolov8b_star.profiles import KINDS, Profiles, shipped
from yolov8b_star.ros.graph import hardware_graph
from yolov8b_star.sim.camera import imperfect_calibration
from yolov8b_star.sim.station import START_JOINTS

CELL = Config().changed({"hardware.tool_length": 0.3, "hardware.bin_rim": [0, -0.5, 0]})
EMPTY = Scene(np.empty((0, 3)), np.empty(0), np.empty(0), np.empty(0, int), np.empty((0, 3)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_shipped_profile_loads_and_survives_saving(tmp_path, kind):
    for name in shipped(kind):
        profiles = Profiles.load(**{kind: name.upper()})
        assert Profiles.load(**profiles.save(tmp_path)) == profiles


@given(seed=st.integers(0, 10**6), name=st.sampled_from(["ur_suction", "xarm_suction", "parallel"]))
def test_a_profile_reads_the_same_however_it_was_saved(tmp_path_factory, seed, name):
    random, lines = np.random.default_rng(seed), (ROOT / f"config/grippers/{name}.yaml").read_text().splitlines()
    cased = [
        key.upper() + colon + rest if random.random() < 0.5 else key + colon + rest
        for key, colon, rest in (line.partition(":") for line in lines)
    ]
    path = tmp_path_factory.mktemp("é è") / "my gripper.yml"
    path.write_bytes(
        b"\xef\xbb\xbf" + "".join(line + random.choice(["\r\n", "\n\n", " \n"]) for line in cased).encode()
    )
    assert Profiles.load(gripper=str(path)) == Profiles.load(gripper=name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("wrench: my topic", "wrench"),
        ("ready: [{topic: a, valeus: [1]}]", "unknown key ready.0.valeus; use one of field, values"),
        ("ready: [{field: a}]", "a topic or a service"),
        ("gripper: claw", "no gripper profile is called claw"),
        ("format: 2", "format"),
    ],
)
def test_a_bad_profile_is_explained(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(HarvestError, match=message):
        Profiles.load(str(tmp_path / "r.yaml"))


@pytest.mark.parametrize(
    ("wiring", "calibrated", "message"),
    [
        ({"robot": "ur5e", "camera": "zed"}, False, "nothing moves without a calibration"),
        ({"robot": "ur5e"}, True, "needs camera:="),
        ({"robot": "ur5e", "camera": "zed", "nodes": "arm"}, True, "nodes is arm"),
        ({"robot": "ur5e", "camera": "zed", "namespace": "left arm"}, True, "no ROS namespace"),
    ],
)
def test_a_bad_launch_is_refused_before_anything_is_written(tmp_path, wiring, calibrated, message):
    imperfect_calibration(0).save(tmp_path / "eye.yaml")
    config = Config().changed({"localizer.calibration": str(tmp_path / "eye.yaml") * calibrated})
    with pytest.raises(HarvestError, match=message):
        hardware_graph(config, tmp_path / "run", wiring, False)
    assert not (tmp_path / "run").exists()


def test_a_copy_of_the_shipped_config_leaves_a_real_arm_at_a_quarter_speed():
    assert load_config(ROOT / "config/harvest.yaml").on_hardware().planner.speed == 0.25
    assert CELL.on_hardware().planner.floor == 0


def test_kinematics_come_from_the_live_urdf_and_the_tool_is_never_guessed(arm):
    urdf, robot = bare_description("ur5e"), Profiles.load("ur5e").robot
    nominal = fitted_arm(urdf.replace("0 0.002 0.03", "0 0 0"), robot, CELL.hardware)
    assert nominal.base_from_tip(START_JOINTS) == pytest.approx(arm.base_from_tip(START_JOINTS))
    live = fitted_arm(urdf, robot, CELL.hardware)
    assert np.linalg.norm((live.base_from_tip(START_JOINTS) - arm.base_from_tip(START_JOINTS))[:3, 3]) > 0.01
    for text, hardware, message in ((urdf, Config(), r"set hardware\.tool_length"), (arm.urdf, CELL, "leave one out")):
        with pytest.raises(HarvestError, match=message):
            fitted_arm(text, robot, hardware.hardware)


def test_a_calibration_in_urs_base_frame_is_turned_by_the_urdf():
    base = '<link name="base"/><joint name="b" type="fixed"><parent link="base_link"/><child link="base"/>'
    urdf = bare_description("ur5e").replace("</robot>", base + f'<origin rpy="0 0 {np.pi}"/></joint></robot>')
    arm = fitted_arm(urdf, Profiles.load("ur5e").robot, CELL.hardware)
    calibration = Calibration.of(pose(np.eye(3), (1, 2, 0.5)), "eye", parent_frame="base")
    assert arm.base_from_camera(calibration.mount_on(arm), START_JOINTS)[:3, 3] == pytest.approx([-1, -2, 0.5])
    with pytest.raises(HarvestError, match="calibrate again in base_link"):
        calibration.model_copy(update={"parent_frame": "tool0"}).mount_on(arm)


@given(turn=st.floats(-np.pi, np.pi))
def test_the_planner_leaves_room_for_a_wrist_camera_however_the_tool_is_twisted(arm, turn):
    mount = imperfect_calibration(0, "eye-in-hand").camera_mount
    planned, joints = planned_arm(arm, mount), np.append(START_JOINTS[:5], turn)
    housing = transform(arm.base_from_camera(mount, joints), 0.05 * np.vstack([np.eye(3), -np.eye(3)]))
    axes = np.linspace(*planned.capsules(START_JOINTS).transpose(1, 0, 2), 50)
    gaps = np.linalg.norm(axes[..., None, :] - housing, axis=3) - planned.chain.capsule_radii[:, None]
    assert gaps.min(axis=(0, 1)).max() < 1e-6
    assert planned.has_round_tool


def test_a_wire_is_kept_out_of_and_a_start_inside_a_box_is_named(arm):
    start, goal = np.radians([[-40, -70, 70, -90, -90, 0], [40, -70, 70, -90, -90, 0]])
    low, high = np.array([[0.55, -0.002, 0.25], [2.0, 0.002, 0.254]])

    def clearance(keep_out):
        planner = Planner(arm, Config().changed({"planner.keep_out": keep_out}).planner, repeatable=True)
        path = planner.plan(EMPTY, start, [goal]).trajectory
        ends = np.array([arm.capsules(joints) for joints in path.sample(np.linspace(0, path.end, 500))[0]])
        axes = np.linspace(ends[:, :, 0], ends[:, :, 1], 60)
        return (np.linalg.norm(axes - axes.clip(low, high), axis=3) - arm.chain.capsule_radii).min()

    assert clearance([]) < 0
    assert clearance([[*high, *low]]) > 0.01
    boxed = Planner(arm, Config().changed({"planner.keep_out": [[0.3, -1, 0, 1, 0, 1]]}).planner)
    assert "half a turn" in boxed.why_stuck(start + np.array([2 * np.pi, 0, 0, 0, 0, 0]))
    assert "keep-out box" in boxed.why_stuck(start)
    assert boxed.why_stuck(goal + np.array([1, 0, 0, 0, 0, 0])) is None
