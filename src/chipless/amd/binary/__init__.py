"""Code objects, and the files that carry them."""
