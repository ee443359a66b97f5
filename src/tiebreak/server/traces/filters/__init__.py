"""The parts of filtering that know nothing of how runs are stored."""
