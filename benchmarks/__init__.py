"""What gputop costs beside nvitop, on the fake driver of the tests. Run it with `make bench`."""
