"""FollowJointTrajectory on a simulated arm, with the statuses and codes of ros2_control's controller."""

from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.task import Future

from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import messages
from yolov8b_star.ros.controller import ACTION
from yolov8b_star.ros.node import StackNode
from yolov8b_star.sim.controller import Goal, Status
from yolov8b_star.sim.world import World

Result = FollowJointTrajectory.Result
FEEDBACK_TICKS = 5
ABORT_CODES = {Status.REPLACED: Result.INVALID_GOAL, Status.OFF_PATH: Result.PATH_TOLERANCE_VIOLATED}


def _read(request: FollowJointTrajectory.Goal) -> Goal:
    trajectory = request.trajectory
    return Goal(
        seconds(trajectory.header.stamp),
        list(trajectory.joint_names),
        [seconds(point.time_from_start) for point in trajectory.points],
        [(list(point.positions), list(point.velocities), list(point.accelerations)) for point in trajectory.points],
        {tolerance.name: tolerance.position for tolerance in request.path_tolerance},
    )


class TrajectoryServer:
    """Call `update` after every tick."""

    def __init__(self, node: StackNode, world: World, name: str) -> None:
        self._node, self._world = node, world
        self._open: list[tuple[ServerGoalHandle, Goal]] = []
        self._results: dict[bytes, Future] = {}
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            node.driver(f"{name}/{ACTION}"),
            self._await_result,
            goal_callback=self._judge,
            handle_accepted_callback=self._begin,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            result_timeout=5,  # Every status message lists all remembered goals, and ten arrive a second.
        )

    def update(self) -> None:
        world = self._world
        for handle, goal in self._open:
            if handle.is_cancel_requested and goal.status == Status.ACTIVE:
                world.controller.cancel(world.joints)
            if goal.status != Status.ACTIVE:
                self._finish(handle, goal.status)
            elif world.ticks % FEEDBACK_TICKS == 0:
                feedback = FollowJointTrajectory.Feedback(
                    header=messages.header(world.time), joint_names=world.arm.joint_names
                )
                feedback.desired.positions, feedback.actual.positions = (
                    world.controller.desired.tolist(),
                    world.joints.tolist(),
                )
                feedback.error.positions = (world.controller.desired - world.joints).tolist()
                handle.publish_feedback(feedback)
        self._open = [(handle, goal) for handle, goal in self._open if goal.status == Status.ACTIVE]

    def _judge(self, request: FollowJointTrajectory.Goal) -> GoalResponse:
        if refusal := self._world.controller.refusal(_read(request), self._world.time):
            self._node.get_logger().error(f"goal rejected: {refusal}")
        return GoalResponse.REJECT if refusal else GoalResponse.ACCEPT

    def _begin(self, handle: ServerGoalHandle) -> None:
        world, goal = self._world, _read(handle.request)
        world.controller.accept(goal, world.time, world.joints, world.velocities)
        self._open.append((handle, goal))
        self._results[bytes(handle.goal_id.uuid)] = Future()
        handle.execute()

    async def _await_result(self, handle: ServerGoalHandle) -> FollowJointTrajectory.Result:
        result = await self._results[bytes(handle.goal_id.uuid)]
        del self._results[bytes(handle.goal_id.uuid)]
        return result

    def _finish(self, handle: ServerGoalHandle, status: Status) -> None:
        {Status.SUCCEEDED: handle.succeed, Status.CANCELLED: handle.canceled}.get(status, handle.abort)()
        result = Result(error_code=ABORT_CODES.get(status, Result.SUCCESSFUL), error_string=status.value)
        self._results[bytes(handle.goal_id.uuid)].set_result(result)
