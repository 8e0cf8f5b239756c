"""A simulated GPU server for the tests. Start with `machine.Machine`."""
