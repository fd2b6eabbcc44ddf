"""AMD gfx1250 and gfx942: runs, checks and transpiles code objects."""
