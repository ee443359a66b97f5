"""The only code that calls a model. Import from the modules: only `chat` loads an HTTP client."""
