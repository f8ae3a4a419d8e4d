"""Make a tape faster without changing a bit. The passes know torch's calls, and no op or formula.

`recording` notes the calls that the steps make. `loops` fuses the elementwise ones, `row_blocks`
keeps large results in the cache, `arena` plans their storage, and `replay` runs what is left.
"""
