"""What is shown, as plain lines of text and ink. Nothing here knows of Textual or a terminal."""
