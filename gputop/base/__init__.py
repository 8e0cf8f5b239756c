"""What every other part may use: errors, units and text."""
