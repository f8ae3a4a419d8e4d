"""How products, sums and functions round."""
