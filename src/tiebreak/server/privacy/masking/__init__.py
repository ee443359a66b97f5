"""Finding personal data, and replacing it by placeholders."""
