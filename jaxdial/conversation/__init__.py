"""Text, dialogues, replies and their metrics, in plain Python."""
