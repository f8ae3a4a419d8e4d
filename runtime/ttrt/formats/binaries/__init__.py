"""`.ttnn` files and their JSON, in our schema or any compiler's."""
