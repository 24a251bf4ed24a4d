"""Each module turns one kind of result into blocks, for the report or for the terminal."""
