"""Finding audio that has been heard before, and a voice among other calls."""
