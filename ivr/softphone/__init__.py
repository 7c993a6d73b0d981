"""Calls with no PBX: a browser or a sound card, and the WebSocket between it and the server."""
