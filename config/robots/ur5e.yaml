# A UR arm under ur_robot_driver. With a tf_prefix, copy this file and put the prefix before both frames.
format: 1
base_frame: base_link
flange_frame: tool0
controllers: [scaled_joint_trajectory_controller, joint_trajectory_controller]
controller_list: controller_manager/list_controllers
speed_percent: speed_scaling_state_broadcaster/speed_scaling
wrench: force_torque_sensor_broadcaster/wrench
ready:
  - topic: io_and_status_controller/safety_mode
    field: mode
    values: [1, 2]
    otherwise: the arm is in a protective or emergency stop; clear it on the pendant
  - topic: io_and_status_controller/robot_program_running
    otherwise: the External Control program is not running; press Play on the pendant
gripper: ur_suction
