import os

# JAX would otherwise take three quarters of a GPU's memory, which the peers need too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
