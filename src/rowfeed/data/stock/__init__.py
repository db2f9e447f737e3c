"""Rows for a stock `DataLoader`, and for the trainers that drive one."""
