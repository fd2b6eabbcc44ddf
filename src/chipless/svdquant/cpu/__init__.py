"""The "cpu" back end: integer SIMD on packed weights. Internal."""
