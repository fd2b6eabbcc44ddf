"""Runs a launch natively, as long as it can prove that the model would find nothing in it."""
