"""Language models in Hugging Face's format. They need the `pretrained` extra, and no PyTorch."""
