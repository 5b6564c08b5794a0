"""The task `chat`, in which people talk with a hidden partner and rate them."""
