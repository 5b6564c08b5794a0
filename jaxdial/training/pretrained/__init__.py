"""Fine-tuning a pretrained transformer, in full or with LoRA."""
