"""The model folder: writing it, checking it and reading it back."""
