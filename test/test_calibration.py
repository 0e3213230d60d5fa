import json
import os
import subprocess
import threading

import cv2
import numpy as np
import pytest
import rclpy
from helpers import COMMAND, run
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from yolov8b_star.calibration.boards import parse_board
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.calibration.hand_eye import calibrate
from yolov8b_star.calibration.recording import add_to_folder, read_folder, read_pairs
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import pose_of_vector
from yolov8b_star.lens import load_lens
from yolov8b_star.profiles import CameraProfile
from yolov8b_star.ros import images, messages
from yolov8b_star.ros.node import LATCHED
from yolov8b_star.ros.supervisor import private_domain
from yolov8b_star.sim.camera import INTRINSICS
from yolov8b_star.sim.station import BASE_FROM_CAMERA

inverse = np.linalg.inv
CAMERAS = {"eye-in-hand": pose_of_vector([0.06, -0.03, 0.04, 0.1, -0.05, 1.6]), "eye-to-hand": BASE_FROM_CAMERA}
BOARDS = {
    "eye-in-hand": pose_of_vector([0.7, 0.1, 0, 3.1, 0, 0]),
    "eye-to-hand": pose_of_vector([0, 0.02, 0.1, 0, 0, 1]),
}
PX = 0.0005


def pairs(mount, seed=0, count=15, turns=(0.55, 0.55, 2.5), noise=0.0, distance=0.6):
    """Flange and board poses that agree with CAMERAS and BOARDS."""
    random = np.random.default_rng(seed)
    views = random.uniform(-1, 1, (count, 6)) * (0.15 * distance, 0.07 * distance, 0.2 * distance, *turns)
    seen = np.array(
        [
            pose_of_vector([x, y, distance + z, a, b, 0]) @ pose_of_vector([0, 0, 0, 0, 0, c])
            for x, y, z, a, b, c in views
        ]
    )
    left = BOARDS[mount] @ inverse(CAMERAS[mount] @ seen)
    jitter = np.array([pose_of_vector(each) for each in random.normal(0, noise, (count, 6)) * (1, 1, 2, 4, 4, 2)])
    return left if mount == "eye-in-hand" else inverse(left), seen @ jitter


def offset(found, truth):
    """In mm and degrees."""
    off = inverse(truth) @ found
    return 1000 * np.linalg.norm(off[:3, 3]), np.degrees(Rotation.from_matrix(off[:3, :3]).magnitude())


def printed(kind):
    """A board as --board describes it, and its picture at PX metres a pixel."""
    if kind == "chessboard":
        return "chessboard:8x6:0.04", np.kron(np.indices((7, 9)).sum(axis=0) % 2 * 255, np.ones((80, 80), int))
    if kind == "apriltag":
        return "apriltag:36h11:0.24", cv2.aruco.getPredefinedDictionary(
            cv2.aruco.DICT_APRILTAG_36h11
        ).generateImageMarker(3, 480)
    board = cv2.aruco.CharucoBoard((7, 5), 0.055, 0.042, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    return "charuco:7x5:0.055:0.042:4x4_50", board.generateImage((770, 550))


def photograph(picture, camera_from_board, seed=0):
    """The standard camera's view, from sixteen rays a pixel, with blur and noise."""
    paper = np.pad(picture.astype(np.uint8), 80, constant_values=255)
    metres = np.array([[PX, 0, -PX * (paper.shape[1] - 1) / 2], [0, PX, -PX * (paper.shape[0] - 1) / 2], [0, 0, 1]])
    finer = (
        np.array([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]]) @ INTRINSICS.matrix @ camera_from_board[:3, [0, 1, 3]] @ metres
    )
    grey = cv2.resize(
        cv2.warpPerspective(paper, finer, (2560, 1920), borderValue=110), (640, 480), interpolation=cv2.INTER_AREA
    )
    grey = cv2.GaussianBlur(grey * 0.8 + 20, (0, 0), 0.6) + np.random.default_rng(seed).normal(0, 2, grey.shape)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def write_pairs(path, flanges, boards):
    vectors = [
        np.hstack([each[:, :3, 3], Rotation.from_matrix(each[:, :3, :3]).as_rotvec()]) for each in (flanges, boards)
    ]
    names = [side + axis for side in ("base_ee_", "cam_board_") for axis in ("x", "y", "z", "rx", "ry", "rz")]
    np.savetxt(path, np.hstack(vectors), "%.7f", ",", header=",".join(names), comments="")
    return path


@settings(max_examples=15)
@given(mount=st.sampled_from(list(CAMERAS)), seed=st.integers(0, 10**6), bad=st.sets(st.integers(0, 14), max_size=4))
def test_the_camera_is_recovered_despite_noise_and_outliers(mount, seed, bad):
    flanges, boards = pairs(mount, seed, noise=0.0003)
    for index in bad:
        boards[index] = boards[index] @ pose_of_vector([0.03, 0, 0, 0, 0, index % 2])
    result = calibrate(mount, flanges, boards)
    assert set(np.flatnonzero(~result.kept)) == bad
    assert np.all(np.array(offset(result.parent_from_camera, CAMERAS[mount])) < (3, 0.25))
    assert 0.0003 < result.held_out_error < 0.002


def scaled(poses, factor):
    return poses * np.where(np.indices((4, 4))[1] == 3, [[factor]] * 3 + [[1]], 1)


@pytest.mark.parametrize("mount", CAMERAS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda flanges, boards: (flanges[:4], boards[:4]), "4 different poses are too few"),
        (lambda flanges, boards: (flanges[[0, 1, 2] * 5], boards[[0, 1, 2] * 5]), "3 different poses"),
        (lambda flanges, boards: (inverse(flanges), boards), "use --mount"),
        (lambda flanges, boards: (scaled(flanges, 1000), boards), "flange is .* not millimetres"),
        (lambda flanges, boards: (flanges, scaled(boards, 1000)), "board is .* not millimetres"),
        (lambda flanges, boards: (flanges, scaled(boards, 1 / 0.94)), r"moved 0\.9\d+ times"),
        (lambda flanges, boards: (flanges, scaled(boards, 0.1)), r"moved (9\.9|10)"),
        (lambda flanges, boards: (flanges, np.roll(boards, 1, axis=0)), "same order"),
    ],
)
def test_unsound_samples_are_refused_with_the_cause(mount, spoil, message):
    with pytest.raises(HarvestError, match=message):
        calibrate(mount, *spoil(*pairs(mount, noise=0.0003)))


@pytest.mark.parametrize("mount", CAMERAS)
@pytest.mark.parametrize(
    ("turns", "message"), [((0.01, 0.01, 2.5), "one axis only, near its z"), ((0.02,) * 3, "hardly")]
)
def test_too_little_rotation_is_refused(mount, turns, message):
    with pytest.raises(HarvestError, match=message):
        calibrate(mount, *pairs(mount, turns=turns))


@pytest.mark.parametrize("mount", CAMERAS)
@pytest.mark.parametrize("kind", ["chessboard", "charuco", "apriltag"])
def test_rendered_boards_give_the_camera_within_one_and_a_half_millimetres(mount, kind, tmp_path):
    (flanges, boards), (text, picture) = pairs(mount, distance=0.6 if mount == "eye-in-hand" else 0.8), printed(kind)
    for count, camera_from_board in enumerate(boards, 1):
        add_to_folder(tmp_path, photograph(picture, camera_from_board, count), INTRINSICS, flanges[:count])
    read = read_folder(tmp_path, parse_board(text), None)
    result = calibrate(mount, read.base_from_flange, read.camera_from_board)
    assert np.all(np.array(offset(result.parent_from_camera, CAMERAS[mount])) < (1.5, 0.1))


@pytest.mark.parametrize(
    ("mount", "board", "key", "degrees"),
    [
        ("eye-in-hand", "chessboard:9x6:0.0236", "ee_T_cam", 0.5),
        ("eye-to-hand", "apriltag:36h11:0.048", "base_T_cam", 1.5),
    ],
)
def test_real_recordings_give_their_published_results(data, tmp_path, mount, board, key, degrees):
    out, folder = tmp_path / "camera.yaml", data / "hand_eye" / mount
    figures = json.loads(
        run("calibrate", "--mount", mount, "--images", folder, "--board", board, "--out", out, "--json").stdout
    )
    reference = pose_of_vector(json.loads((folder.parent / "reference.json").read_text())[mount][key])
    assert np.all(np.array(offset(Calibration.load(out).parent_from_camera, reference)) < (5, degrees))
    assert (figures["samples"], figures["outliers"]) == (8, [])


def test_the_command_writes_a_file_and_a_plot_and_overwrites_nothing(tmp_path):
    table, out = write_pairs(tmp_path / "pairs.csv", *pairs("eye-to-hand")), tmp_path / "camera.yaml"
    wrong = run("calibrate", "--mount", "eye-in-hand", "--pairs", table, "--out", out)
    assert (wrong.returncode, "use --mount eye-to-hand" in wrong.stderr, out.exists()) == (1, True, False)
    figures = json.loads(run("calibrate", "--mount", "eye-to-hand", "--pairs", table, "--out", out, "--json").stdout)
    assert figures["translation_m"] == pytest.approx(BASE_FROM_CAMERA[:3, 3], abs=1e-5)
    assert Calibration.load(out).parent_from_camera == pytest.approx(BASE_FROM_CAMERA, abs=1e-5)
    assert cv2.imread(tmp_path / "camera-errors.png").std() > 0
    assert "exists" in run("calibrate", "--mount", "eye-to-hand", "--pairs", table, "--out", out).stderr


def test_pairs_read_the_same_with_quaternions_and_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Run 2\n\nBASE_EE_X;base_ee_y;base_ee_z;base_ee_qw;base_ee_qx;base_ee_qy;base_ee_qz;cam_board_x;cam_board_y;"
        "cam_board_z;cam_board_rx;cam_board_ry;cam_board_rz\n0,5;0;0;0;1;0;0;0;0;0,4;0;0;1,5"
    )
    read = read_pairs(tmp_path / "a.csv")
    assert read.base_from_flange[0] == pytest.approx(pose_of_vector([0.5, 0, 0, np.pi, 0, 0]))
    assert read.camera_from_board[0] == pytest.approx(pose_of_vector([0, 0, 0.4, 0, 0, 1.5]))


def test_camera_info_of_another_size_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "image_width: 1280\nimage_height: 720\ncamera_matrix: {data: [9,0,6,0,9,3,0,0,1]}\n---\n"
    )
    with pytest.raises(HarvestError, match="640x480, but the camera info is for 1280x720"):
        parse_board("chessboard:9x6:0.02").locate(np.zeros((480, 640, 3), np.uint8), load_lens(tmp_path / "a.yaml"))


def test_easy_handeye2_files_load_and_a_wrist_camera_is_not_taken_for_a_fixed_one(tmp_path):
    text = """parameters: {name: a, calibration_type: eye_on_base, robot_base_frame: base_link,
  robot_effector_frame: tool0, tracking_base_frame: optical, tracking_marker_frame: tag}
transform: {translation: {x: 0.1, y: 0.2, z: 0.3}, rotation: {w: 0.0, x: 0.0, y: 1.0, z: 0.0}}"""
    (tmp_path / "a.calib").write_text(text)
    assert Calibration.load(tmp_path / "a.calib").parent_from_camera @ (1, 1, 1, 1) == pytest.approx(
        (-0.9, 1.2, -0.7, 1)
    )
    (tmp_path / "a.calib").write_text(text.replace("eye_on_base", "eye_in_hand"))
    assert Calibration.load(tmp_path / "a.calib").parent_frame == "tool0"
    result = run("harvest", "--calibration", tmp_path / "a.calib", cwd=tmp_path)
    assert (result.returncode, (tmp_path / "runs").exists()) == (1, False)


def test_poses_are_recorded_over_ros_once_the_arm_rests(tmp_path, monkeypatch):
    """The stand-in camera lags the arm, so an image taken too soon would show the pose before."""
    (flanges, boards), (text, picture) = pairs("eye-in-hand", count=7), printed("chessboard")
    photos, flange_from_tool = [photograph(picture, each) for each in boards], pose_of_vector([0, 0, 0.02, 0, 1, 0])
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    context, done = rclpy.Context(), threading.Event()
    with private_domain() as domain:
        context.init(domain_id=int(domain["ROS_DOMAIN_ID"]), initialize_logging=False)
        node = rclpy.create_node("drivers", context=context)
        fixed = messages.transform_message(0, "flange", "tool0", flange_from_tool)
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[fixed]))
        tf, colour, info = (
            node.create_publisher(*each, 5)
            for each in ((TFMessage, "/tf"), (Image, CameraProfile().colour), (CameraInfo, CameraProfile().info))
        )

        def drive():
            shown, header = [0] * 3, messages.header(0, "wrist_optical")
            while not done.wait(0.1):
                shown.append(min(len(list(tmp_path.glob("runs/*/*.png"))), len(photos) - 1))
                flange = flanges[shown[-1]] @ inverse(flange_from_tool)
                tf.publish(TFMessage(transforms=[messages.transform_message(0, "base_link", "flange", flange)]))
                info.publish(images.info_message(header, INTRINSICS))
                colour.publish(images.image_message(header, photos[shown[-3]]))

        (driver := threading.Thread(target=drive)).start()
        try:
            command = [
                *COMMAND,
                "calibrate",
                "--mount",
                "eye-in-hand",
                "--board",
                text,
                "--poses",
                "7",
                "--out",
                "c.yaml",
            ]
            result = subprocess.run(
                command,
                cwd=tmp_path,
                env=os.environ | domain,
                capture_output=True,
                text=True,
                timeout=300,
            )
        finally:
            done.set()
            driver.join()
            context.shutdown()
    assert result.returncode == 0, result.stderr
    found = Calibration.load(tmp_path / "c.yaml")
    assert (found.parent_frame, found.camera_frame) == ("tool0", "wrist_optical")
    assert offset(found.parent_from_camera, CAMERAS["eye-in-hand"])[0] < 1.5
    [recording] = (tmp_path / "runs").iterdir()
    run("calibrate", "--mount", "eye-in-hand", "--board", text, "--images", recording, "--out", tmp_path / "again.yaml")
    again = Calibration.load(tmp_path / "again.yaml")
    assert (again.camera_frame, again.translation_m) == (found.camera_frame, pytest.approx(found.translation_m))
