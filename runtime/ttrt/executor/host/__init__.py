"""Host functions: the work that the compiler hoists off the device, and `cpu` ops call."""
