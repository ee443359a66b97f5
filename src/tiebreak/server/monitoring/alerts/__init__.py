"""Alerts that people define, those that every workspace has, and the incidents that they open."""
