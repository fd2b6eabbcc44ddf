"""The instruction sets: their encodings, and the decoder."""
