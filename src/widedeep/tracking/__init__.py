"""Runs and the registry. The only package that knows MLflow."""
