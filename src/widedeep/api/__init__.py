"""The Python API, which `widedeep` exports. It runs the pipeline's code, without a project."""
