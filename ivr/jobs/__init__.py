"""The work that would hold up a call's audio: the verifier's arithmetic, and the store."""
