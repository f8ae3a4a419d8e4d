from ttrt.formats.mlir.constants import dense_pattern as dense_pattern
