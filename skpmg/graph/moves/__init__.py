"""The search moves of section 3.1, one to a file. Most of them make offers to `_sweep`."""
