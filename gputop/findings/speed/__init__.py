"""What limits a job's speed. A verdict is a pure function of a window of snapshots.

`measures` reduces the window to one `Effort` for each process, `judge` names the limit, and `advice` words the fix.
"""
