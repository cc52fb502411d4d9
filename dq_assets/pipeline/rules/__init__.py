"""The rules in force for a batch, and the lake's record of them."""
