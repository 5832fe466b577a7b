"""Reading what runs have stored: their records, scores and items, from any release."""
