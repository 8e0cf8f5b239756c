"""The words that the command line, the configuration and the screen must agree on."""

GROUPINGS = ("none", "gpu", "job", "user")
