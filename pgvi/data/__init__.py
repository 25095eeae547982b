"""Readers, named data sets and synthetic noise."""
