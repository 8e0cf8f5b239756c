"""`-q` and `-q -x`: one outline of readings, written in two ways."""
