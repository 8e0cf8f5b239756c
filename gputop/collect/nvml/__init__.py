"""What the driver says, through NVML."""
