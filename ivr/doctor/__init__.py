"""The checks of `dopline doctor`."""
