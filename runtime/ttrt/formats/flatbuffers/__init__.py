"""FlatBuffers of any schema, read and written as plain records."""
