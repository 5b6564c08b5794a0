"""Blind chat-and-rate studies. Serving one needs the `study` extra; reading one does not."""
