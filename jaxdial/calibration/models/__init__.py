"""The statistical models of ratings and preferences."""
