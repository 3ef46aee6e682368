"""Single cells: which type each is likely to be, and what it will give rise to."""
