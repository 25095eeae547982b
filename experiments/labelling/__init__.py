"""Labelling images and recordings from a few labels: data, protocol and methods."""
