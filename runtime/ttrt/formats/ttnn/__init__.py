"""The tables of a `.ttnn` file, to and from ops."""
