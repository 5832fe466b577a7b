"""What `surprisal` is given: sentences, or a table with a sentence or a word in each row."""
