"""What `ttrt.runtime` exports: devices, tensors, submits and hooks."""
