"""The `harvest` command with the embedded simulator."""

import json
import re
import signal
import subprocess

import numpy as np
import pytest
from helpers import COMMAND, assert_within_limits, read_run, run, small_tree, wait_for

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import SimConfig
from yolov8b_star.geometry import pose_of_vector
from yolov8b_star.network import shipped
from yolov8b_star.sim.camera import CAMERA_FRAME
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.station import BASE_FROM_CAMERA


def test_a_measured_tree_is_harvested_in_a_breeze(data, arm, tmp_path):
    result = run(
        "harvest", "--tree", data / "trees/Nectarine_30_6_14_2_branches.csv", "--max-attempts", 6, "--out", tmp_path
    )
    summary, attempts, joints = read_run(tmp_path)
    assert result.returncode == 0
    assert summary["picked"] >= 3
    assert summary["attempts"] == len(attempts) == result.stderr.count("attempt ") == 6
    assert (summary["fruit_total"], summary["unripe_picked"]) == (146, 0)
    assert_within_limits(arm, joints)


def test_a_run_repeats_exactly_from_the_config_that_it_saved(arm, tmp_path):
    first = run("harvest", "--seed", 5, "--max-attempts", 2, "--json", "--video", "--out", tmp_path / "a")
    second = run("harvest", "--config", tmp_path / "a/config.yaml", "--json", "--out", tmp_path / "b")
    summaries = [json.loads(result.stdout) | {"wall_time_s": 0, "plan_time_ms": 0} for result in (first, second)]
    assert summaries[0] == summaries[1]
    assert summaries[0]["picked"] >= 1
    for name in ("joints.csv", "attempts.jsonl", "harvest.mp4"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert_within_limits(arm, read_run(tmp_path / "a")[2])


def test_a_small_tree_is_finished_unattended_from_two_stations_and_its_green_fruit_left(tmp_path):
    tree = small_tree(tmp_path)
    assert run("harvest", "--tree", tree, "--stations", 2, "--out", tmp_path / "run").returncode == 0
    summary, _, joints = read_run(tmp_path / "run")
    assert (summary["fruit_total"], summary["unripe_picked"]) == (4, 0)
    assert summary["picked"] >= 3
    assert (len(summary["world_from_base"]), set(joints[:, 1])) == (2, {0, 1})
    assert joints[-1, 2:] == pytest.approx(joints[0, 2:], abs=1e-5)


def test_a_camera_on_the_wrist_harvests_too(tmp_path):
    assert run("harvest", "--mount", "eye-in-hand", "--max-attempts", 3, "--out", tmp_path).returncode == 0
    summary = read_run(tmp_path)[0]
    assert summary["picked"] >= 2
    assert summary["localization_error_mm"] < 12


def test_a_calibration_from_before_a_knock_stops_the_run_before_the_arm_moves(tmp_path):
    stale = BASE_FROM_CAMERA @ pose_of_vector([0, 0, 0, np.radians(2), 0, 0])
    Calibration.of(stale, CAMERA_FRAME, "eye-to-hand", "base_link").save(tmp_path / "old.yaml")
    result = run("harvest", "--calibration", tmp_path / "old.yaml", "--out", tmp_path / "run")
    assert result.returncode == 1
    assert "run `calibrate` again" in result.stderr
    assert not np.ptp(read_run(tmp_path / "run")[2][:, 2:], axis=0).any()


def test_ctrl_c_leaves_a_readable_folder(tmp_path):
    with subprocess.Popen([*COMMAND, "harvest", "--out", tmp_path], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "picked" in line)
        size = (tmp_path / "joints.csv").stat().st_size
        wait_for(lambda: (tmp_path / "joints.csv").stat().st_size > size + 5000)  # The next attempt has begun.
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    summary, attempts, joints = read_run(tmp_path)
    assert (process.returncode, attempts[-1]["outcome"], summary["attempts"]) == (130, "interrupted", len(attempts))
    assert summary["sim_time_s"] == pytest.approx(joints[-1, 0])


def page_data(folder):
    page = (folder / "report.html").read_text()
    assert not re.search(r"https?:|src=|@import", page)
    assert page.count("</script>") == 1
    return json.loads(re.search(r"const run = (.*);", page)[1])


def test_a_killed_run_keeps_its_finished_attempts_and_gets_a_report(arm, tmp_path):
    folder = tmp_path / "<b>é & co"
    with subprocess.Popen([*COMMAND, "harvest", "--out", folder], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("attempt 2"))
        process.kill()
    with (folder / "joints.csv").open("a") as joints, (folder / "attempts.jsonl").open("a") as attempts:
        joints.write("99.0,0,0.1"), attempts.write('{"format": 1, "att')
    assert run("report", folder).returncode == 0
    page = page_data(folder)
    assert (page["name"], len(page["attempts"])) == (folder.name, 2)
    path, hanging = np.array(page["stations"][0]["path"]), plant(SimConfig()).tree.fruit_centres * 1000
    for attempt in page["attempts"]:
        assert np.linalg.norm(hanging - attempt["at"], axis=1).min() < 30
        assert np.linalg.norm(path - attempt["at"], axis=1).min() < 60
    assert sum(sum(each["seconds"].values()) for each in page["attempts"]) == pytest.approx(attempt["end_s"], abs=0.3)
    assert len(page["stations"][0]["wood"]) > 1000


def test_a_folder_of_the_first_release_or_with_no_attempt_has_a_report_and_any_other_an_error(tmp_path):
    assert "give the folder of a harvest" in run("report", tmp_path).stderr
    (tmp_path / "joints.csv").write_text("time_s,station,a,b,c,d,e,f\n")
    assert run("report", tmp_path).returncode == 0
    (tmp_path / "joints.csv").write_text("time_s,station,a,b,c,d,e,f\n0.01,0,0,-1,1,0,0,0\n")
    old = {"format": 1, "attempt": 1, "station": 0, "fruit": 3, "position_m": [0.5, 0, 0.2], "diameter_m": 0.06}
    old |= {"outcome": "missed", "cause": "</script>", "start_s": 1.0, "end_s": 2.0}
    (tmp_path / "attempts.jsonl").write_text(json.dumps(old) + "\n")
    assert run("report", tmp_path).returncode == 0
    assert page_data(tmp_path)["attempts"] == [old | {"at": [500, 0, 200]}]
    (tmp_path / "summary.json").write_text("[1")
    assert "is damaged" in run("report", tmp_path).stderr


def test_the_benchmark_pools_runs_and_compares_an_ablation(tmp_path):
    result = run(
        "bench", "harvest", "--tree", small_tree(tmp_path), "--max-attempts", 1, "--against", "rrtstar", "--json"
    )
    figures = json.loads(result.stdout)
    assert (figures["fruit_total"], figures["attempts"], figures["picked"]) == (4, 1, 1)
    assert figures["cycle_time_s"] == pytest.approx(figures["sim_time_s"], abs=0.1)
    assert figures["ablations"]["rrtstar"]["shipped_extra_fruit_ci"] == [0, 0]


@pytest.mark.parametrize("option", ["--tree", "--config", "--calibration", "--weights"])
@pytest.mark.parametrize("content", [None, b"\xff\x00\x01", b"px: [1\n"])
def test_a_bad_file_gets_one_line_before_anything_starts(tmp_path, option, content):
    if content:
        (tmp_path / "x_branches.csv").write_bytes(content)
    result = run("harvest", "--sim", "gazebo", option, "x_branches.csv", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("error: ")
    assert "x_branches.csv" in result.stderr
    assert not (tmp_path / "runs").exists()


def test_the_wrong_network_and_an_earlier_runs_folder_are_refused(tmp_path):
    assert "not detector weights" in run("harvest", "--weights", shipped("sway.onnx"), cwd=tmp_path).stderr
    (tmp_path / "summary.json").write_text("kept")
    assert "nothing is lost" in run("harvest", "--out", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
