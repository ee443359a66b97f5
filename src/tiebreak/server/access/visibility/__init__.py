"""What is hidden from a caller whose role would let them read it."""
