"""The library's way in: `Client`."""
