"""The suction cup's bookkeeping, on a valve that is only a list of what it was sent."""

from unittest.mock import Mock

from yolov8b_star.profiles import Profiles
from yolov8b_star.ros.grippers import make_gripper


def test_a_command_that_the_valve_never_answered_is_sent_again():
    node, profiles = Mock(), Profiles.load("ur5e", "realsense")
    node.profiles, valve = profiles, node.use.return_value
    node.follow.return_value.problem.return_value = None
    gripper = make_gripper(node)
    for now, problem in enumerate([None, None, "set_io does not answer", None, None]):
        valve.problem.return_value = problem
        assert gripper.problem(now) == problem
        if not problem:
            gripper.command(True, False, now)
    assert [call.args[0] for call in valve.call.call_args_list] == [profiles.gripper.valve.grip] * 2
