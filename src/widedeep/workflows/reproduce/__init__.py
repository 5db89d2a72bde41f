"""`widedeep reproduce`: training a registered version again, and comparing the two."""
