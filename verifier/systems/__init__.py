"""The scoring systems. `base` says what each must offer, and `dop` is the default."""
