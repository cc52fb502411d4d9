"""Erasing rows from bronze onward, with every copy that the lake keeps of them."""
