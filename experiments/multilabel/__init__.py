"""The PARD paper's protocol, and the methods that run under it."""
