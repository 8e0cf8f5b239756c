"""Choosing GPUs, and holding them: an agreement among gputop's users on one machine, with no server."""
