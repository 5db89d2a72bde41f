"""Errors, files and the process environment: what every other package needs."""
