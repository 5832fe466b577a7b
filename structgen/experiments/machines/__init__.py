"""A machine's cores or chips: what stages take of them, and how processes share them."""
