"""From a request to a stored comparison, and what its runner is handed."""
