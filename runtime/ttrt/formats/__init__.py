"""Files to and from programs and tensors."""
