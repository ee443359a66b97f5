"""Requests and replies, in the shapes that the LangSmith SDKs send and expect."""
