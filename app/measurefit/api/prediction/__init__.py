"""What the prediction endpoints share: their request and response formats, and where their work runs."""
