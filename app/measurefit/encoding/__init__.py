"""Typed cells to features, by one fitted description that training, serving and the exports all share."""
