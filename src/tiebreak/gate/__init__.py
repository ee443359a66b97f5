"""The release rules as pure functions of a policy and stored results. Nothing here does I/O."""
