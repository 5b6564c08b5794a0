"""Whatever writes replies, a model or an endpoint, behind one interface."""
