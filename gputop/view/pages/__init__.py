"""What fills the screen between the status line and the key bar."""
