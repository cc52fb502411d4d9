"""Loading the same rows once, however their file was moved, grown, saved again or sent again."""
