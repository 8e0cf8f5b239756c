from gputop.cli import console

console()
