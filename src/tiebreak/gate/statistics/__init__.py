"""The statistics that the rules and the release watch rest on."""
