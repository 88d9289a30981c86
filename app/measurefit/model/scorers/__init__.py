"""Each algorithm's trained model, as plain arrays that give scores."""
