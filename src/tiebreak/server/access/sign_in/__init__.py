"""Accounts, and the ways into them: passwords, links and single sign-on."""
