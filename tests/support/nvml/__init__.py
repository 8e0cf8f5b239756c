"""A fake libnvidia-ml.so.1, on which the real binding runs.

`devices` describes the hardware, `answers` turns that into what each NVML function returns, and `driver`
writes the answers to a file, from which `library.c` copies them out. `rare_answers` has the functions that only
`gputop-smi` calls.
"""
