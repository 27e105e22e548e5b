"""The parts of the Python API that put several packages together."""
