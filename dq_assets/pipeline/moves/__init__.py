"""Tables that have left the code: finding them, and carrying out their renaming or dropping."""
