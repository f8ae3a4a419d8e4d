"""ttrt beside its peers. docs/evidence.md has the method and the figures."""
