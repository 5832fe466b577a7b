"""Measures of each word or region of a text: surprisal, hidden states and SyntaxGym."""
