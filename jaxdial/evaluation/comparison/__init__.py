"""`jaxdial compare`: replies from files, models and endpoints, and their figures."""
