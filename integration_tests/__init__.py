"""Studies and judges with real programs: llama-server, Caddy and a browser, all on loopback."""
