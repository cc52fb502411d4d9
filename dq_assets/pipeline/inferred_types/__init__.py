"""The types of the columns that files give as text: found in their values, recorded, and used again."""
