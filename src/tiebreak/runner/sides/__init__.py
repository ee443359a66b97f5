"""The candidate and the baseline: what each may be, and how it is loaded and called."""
