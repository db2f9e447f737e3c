"""The jobs that are timed. Each function returns a dict of figures."""
