"""An engineer's causal questions about a plant."""
