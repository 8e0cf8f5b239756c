"""Cells, tables and charts, which know nothing of GPUs."""
