"""The methods that the PARD paper compares with, and one later method."""
