"""Reads the driver and /proc. Nothing outside this package imports pynvml or psutil."""
