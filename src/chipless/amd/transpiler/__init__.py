"""gfx1250 to gfx942. A kernel is raised to the program of one lane, which LLVM then compiles."""
