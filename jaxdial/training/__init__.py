"""From dialogues to a model folder."""
