"""What evaluators may ask of a model, and how this package's networks answer."""
