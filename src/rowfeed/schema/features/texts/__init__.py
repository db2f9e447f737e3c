"""What a `Text` is made of: its rows and its tokenizers. Also a text with a target."""
