"""The providers' APIs as bytes and dicts: a folder for each format, and what they share."""
