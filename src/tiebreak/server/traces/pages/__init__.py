"""The pages of projects, traces and threads."""
