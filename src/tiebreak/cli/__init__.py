"""The `tiebreak` command: one module for each group of subcommands, listed in `main`."""
