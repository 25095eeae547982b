"""Triplet Markov chains."""
