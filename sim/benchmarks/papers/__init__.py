"""Tests the claims of the two papers behind `hasas`, `gmm` and `smm`, and writes the page that compares them."""
