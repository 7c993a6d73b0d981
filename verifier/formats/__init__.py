"""The text files that users write and read."""
