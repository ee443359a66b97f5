"""The shapes of requests and replies, and the functions that build the replies."""
