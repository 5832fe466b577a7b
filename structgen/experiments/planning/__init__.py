"""From an experiment's settings and its plan to a graph of stages. Nothing here writes."""
