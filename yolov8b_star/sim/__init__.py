"""The simulators and their referee: the only code that knows the truth."""
