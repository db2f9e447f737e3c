"""Where the commands depart from the parser's own ways."""
