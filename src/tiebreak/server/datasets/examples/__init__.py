"""Examples: reading them at a version, and validating and writing them."""
