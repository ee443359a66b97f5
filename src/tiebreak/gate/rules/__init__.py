"""The rules of the gate, one module each. `decision.decide` applies them all."""
