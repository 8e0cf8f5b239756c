"""The pieces that pages and reports are made of."""
