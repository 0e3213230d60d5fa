# An xArm6 under xarm_ros2, started with ros2_control.
format: 1
base_frame: link_base
flange_frame: link_eef
controllers: [xarm6_traj_controller]
controller_list: controller_manager/list_controllers
ready:
  - topic: xarm/robot_states
    field: err
    values: [0]
    otherwise: the arm reports an error, such as a collision; clear it with xarm/clean_error
  - topic: xarm/robot_states
    field: state
    values: [0, 1, 2]
    otherwise: the arm is stopped; enable it, and call xarm/set_state with 0
  - topic: xarm/robot_states
    field: mode
    values: [1]
    otherwise: the arm is not in servo mode; call xarm/set_mode with 1, then xarm/set_state with 0
gripper: xarm_suction
