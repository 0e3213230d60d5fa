format: 1
fingers:
  action: xarm_gripper/gripper_action
  joint: drive_joint
  open: 0.0
  closed: 0.85
advice: start the arm's driver with add_gripper:=true
