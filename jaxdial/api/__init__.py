"""One public function for each command, and what they are put together from."""
