"""What ttnn does with each op on a card: the conditions that it sets and the memory that it takes.

A function here follows ttnn's host code for one kind of op, and reports to a `Launch`. An op's
spec names its function as `on_card`.
"""
