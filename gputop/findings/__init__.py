"""Rules that say why. Each is a pure function of a snapshot, its history and the user's limits."""
