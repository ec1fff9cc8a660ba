"""The error for a mistake that the user can mend."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and holds no patient data."""
