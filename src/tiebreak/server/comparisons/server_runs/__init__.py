"""The comparisons that the server runs itself."""
