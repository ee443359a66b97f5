"""Rules pick runs as they arrive (`matching`), keep them as `tasks`, and have a `worker` score and act on them."""
