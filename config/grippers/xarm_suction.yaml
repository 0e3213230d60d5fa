format: 1
valve:
  service: xarm/set_vacuum_gripper
  grip: {on: true}
  release: {on: false}
  answer: {field: ret, values: [0]}
  holding:
    service: xarm/get_vacuum_gripper
    values: [1]
advice: enable set_vacuum_gripper and get_vacuum_gripper in xarm_user_params.yaml, and start the arm's driver
