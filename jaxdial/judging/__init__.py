"""A model as a judge: it is asked a study's questions, and its verdicts are kept apart."""
