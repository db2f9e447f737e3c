"""From decoded rows to the batch that a user gets. A user's own code runs here."""
