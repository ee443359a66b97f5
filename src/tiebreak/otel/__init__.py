"""What OpenTelemetry spans mean, in each convention. The server and the runner both read them through this."""
