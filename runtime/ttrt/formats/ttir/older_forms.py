"""What earlier compilers wrote differently in TTIR."""

from collections.abc import Mapping
from typing import Any

from ttrt.formats.ttnn.catalog import snake_case

_RENAMED_OPS = {
    "clamp": "clamp_scalar",
    "power": "pow",
    "select": "index_select",
    "slice": "slice_static",
}
# These repeat the result's type, or are notes for a pass, as is any with a dialect in its name.
_NOTES = ("dtype", "operand_constraints", "should_hoist")
_JOINED = {
    **{name: (f"{name}_height", f"{name}_width") for name in ("kernel", "stride", "dilation")},
    "padding": ("padding_top", "padding_left", "padding_bottom", "padding_right"),
}


def current_form(name: str, stated: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """An op's name and attributes as they are today."""
    attributes = {snake_case(k): v for k, v in stated.items() if "." not in k and k not in _NOTES}
    for whole, parts in _JOINED.items():
        if all(part in attributes for part in parts):
            attributes[whole] = [attributes.pop(part) for part in parts]
    if not attributes.pop("channel_last", True):
        attributes |= {"channel_dim": 1, "height_dim": 2, "width_dim": 3}
    if "keep_dim" in attributes and "dim" in attributes:
        attributes.setdefault("dim_arg", [attributes.pop("dim")])
    if "index_vector_dim" in attributes:
        name = f"{name} of windows"
    if name == "batch_norm" and not attributes.pop("training", False):
        name = "batch_norm_inference"
    return _RENAMED_OPS.get(name, name), attributes
