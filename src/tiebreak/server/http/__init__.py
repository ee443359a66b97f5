"""What JSON routes are built from, and what every request passes through."""
