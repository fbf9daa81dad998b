"""The back-off table that every model is: how it is laid out, packed, searched and listed."""
