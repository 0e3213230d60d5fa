Digital[] digital_in_states
