"""The shapes of requests and replies. Field names are the LangSmith API's where it has one."""
