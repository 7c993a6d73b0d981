"""One module for each of `dopline benchmark`'s subcommands."""
