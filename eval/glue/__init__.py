"""(Super)GLUE, for which a copy of the model is fine-tuned."""
