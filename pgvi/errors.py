"""The errors that a command reports in one line, without a traceback."""


class InputError(ValueError):
    """The user's data, file or option cannot be used; the message says where and why."""


class DivergenceError(FloatingPointError):
    """Training produced a loss or score that is not finite."""
