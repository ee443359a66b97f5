"""OpenTelemetry traces over HTTP, stored as runs."""
