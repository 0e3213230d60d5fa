# A valve on a UR's tool output 0, and a vacuum switch on tool input 0.
# Pins 0 to 7 are the standard ones, 8 to 15 the configurable ones, and 16 and 17 the tool's.
format: 1
valve:
  service: io_and_status_controller/set_io
  grip: {fun: 1, pin: 16, state: 1}
  release: {fun: 1, pin: 16, state: 0}
  holding:
    topic: io_and_status_controller/io_states
    field: digital_in_states.16.state
