"""One module for each command: it parses options, calls the API and serializes the result."""
