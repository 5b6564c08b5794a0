"""What people would say, from their ratings of some cases and a model's verdicts on all."""
