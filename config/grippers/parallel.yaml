# A ros2_control gripper, through GripperCommand or ParallelGripperCommand, whichever it serves.
# Copy this file, and give your gripper's joint with its positions and a force that its fruit can bear.
format: 1
fingers:
  action: gripper_controller/gripper_cmd
  joint: finger_joint
  open: 0.0
  closed: 0.7
  max_effort: 20
