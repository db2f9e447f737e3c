"""Tables of one picture or tensor a row, with labels beside it that mean what they do in any table."""
