"""Ask real ttnn what a card would do, with no card. docs/reference/card.md says how to run it."""
