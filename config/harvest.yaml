# Settings for `--config FILE` or `config:=FILE`, as `yolov8b-star config` prints them.
# A file needs only those that it changes. Relative paths count from its folder.
format: 1

detector:
  # A detector's .onnx file; empty for the shipped one
  weights: ''
  # Weaker boxes are left out
  min_score: 0.35
  # cpu or cuda
  device: cpu

crop:
  # Ripe skin's hues start here, degrees
  ripe_hue_from: 330.0
  # And rise to here: 0 is red, 60 yellow, 120 green
  ripe_hue_to: 56.0
  # Paler skin is not ripe
  ripe_saturation: 0.49
  # The detector's classes that are ripe, with commas between; empty to go by colour
  ripe_classes: ''

localizer:
  # A hand-eye calibration file; empty for the simulator's
  calibration: ''
  # Fruit and wood are mapped this far from the base, m
  radius: 1.5
  # Stop if the arm, seen in depth, shows the camera turned by more
  max_turn_deg: 0.8

sway:
  # bilstm, lstm, tcn; envelope: one fixed margin; none: everything where last seen
  forecast: bilstm
  # With `envelope`, what is added to the margin, m
  envelope: 0.01
  # A sway predictor's .onnx file; empty for the shipped one
  weights: ''

planner:
  # Least distance from anything hard that was seen, m
  margin: 0.01
  # And this many times its forecast spread
  spread_margin: 0.25
  # An edge costs length x (1 + this x risk)
  risk_weight: 4.0
  # bitstar; or for comparison rrtstar or rrtconnect
  algorithm: bitstar
  # A plan or a failure comes back within this, s
  deadline: 0.2
  # Share of the arm's full speed
  speed: 1.0
  # The joints' limit, rad/s^2
  acceleration: 8.0
  # The tool tip's limit, m/s
  tool_speed: 1.0
  # The arm stays above this height in the base frame, m
  floor: -0.45
  # Boxes round posts and wires, each two opposite corners [x, y, z, x, y, z] in the base frame, m
  keep_out: []

harvest:
  # Stop after this many; 0 for no limit
  max_attempts: 0
  # Stops of the platform; `moved` starts each next one
  stations: 1
  # After this many fruit, wait for `start`
  bin_capacity: 100
  # A fruit missed this often is left
  tries_per_fruit: 2
  # Fruit is left if each way in is riskier; higher picks more, and strikes more
  max_risk: 1.2
  # Fruit waits while its 0.4 s forecast is looser, m; higher picks more in gusts, and bruises more
  max_spread: 0.021
  # The share of a fruit's skin that must look ripe
  min_ripeness: 0.6

hardware:
  # A real arm's share of full speed, at most
  speed: 0.25
  # Plan and show each move, but command nothing
  dry_run: false
  # Halt if the wrench changes by more than this, N
  max_force: 50.0
  # From the flange to the cup's lip, m; 0 if the URDF has a link tool_tip
  tool_length: 0.0
  # Of a cylinder that holds that tool, m
  tool_radius: 0.022
  # The middle of the bin's opening, [x, y, z] in the base frame; [] if the URDF has it
  bin_rim: []
  # With bin_rim, the height of the surface that the arm stands on, m
  deck: 0.0

sim:
  # A NAME_branches.csv beside its NAME_fruit.csv; empty for a generated peach
  tree: ''
  # 0, 10 or 25 mm RMS at the twig tips
  wind: breeze
  # Draws the tree, leaves, ripeness, wind and sensor errors
  seed: 0
  # The camera is on the platform, or with eye-in-hand on the wrist
  mount: eye-to-hand
  # Record the camera's view as harvest.mp4
  video: false
