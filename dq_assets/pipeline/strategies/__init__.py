"""One strategy for each kind of write. Each turns a batch's good rows into a `Change`."""
