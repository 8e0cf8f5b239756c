"""What the kernel says, through /proc."""
