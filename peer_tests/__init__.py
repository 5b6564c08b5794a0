"""Comparisons with transformers. They need PyTorch and the Hub, so `make test` leaves them out."""
