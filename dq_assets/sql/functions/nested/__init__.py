"""Arrays, maps, structs, JSON and variants."""
