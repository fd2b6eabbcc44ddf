"""Turns C++ kernels into code that runs against a model: building, caching, source lines and isolation. Internal."""
