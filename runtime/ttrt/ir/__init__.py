"""Programs, ops and types, with one spec for each op. No torch, and no file format."""
