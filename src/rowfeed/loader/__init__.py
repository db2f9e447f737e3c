"""Batches, joined from an order, windows, threads, workers and a device."""
