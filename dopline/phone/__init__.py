"""`dopline phone`: calls with this computer's microphone and speakers."""
