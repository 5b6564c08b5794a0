"""Drawing from a posterior, and telling whether the draws can be trusted."""
