"""Snapshots for pipes, files and scripts."""
