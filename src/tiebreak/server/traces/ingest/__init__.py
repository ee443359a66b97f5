"""Takes runs in: decodes what the SDKs and OpenTelemetry send, masks it, and merges it with what is stored."""
