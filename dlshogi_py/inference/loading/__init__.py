"""Choosing, timing and self-testing a back end; `build` and `doctor`."""
