"""Files of inputs, outputs and intermediates."""
