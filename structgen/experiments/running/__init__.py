"""Running the stages of a plan, and keeping account of them in the experiment's folder."""
