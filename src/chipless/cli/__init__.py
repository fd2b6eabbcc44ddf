"""The `chipless` command."""
