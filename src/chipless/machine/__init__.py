"""What every target shares: memories with shadow state, engines with clocks, and the scheduler. Internal."""
