"""All that is known of the chip: its description, launches, rules, memory and arithmetic."""
