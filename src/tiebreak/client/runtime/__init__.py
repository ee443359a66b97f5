"""The prompt runtime: serves commits from memory, follows their tags, and outlives the server."""
