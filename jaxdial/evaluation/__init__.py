"""Systems side by side: on recorded histories, in replay, in self-chat, or from saved files."""
