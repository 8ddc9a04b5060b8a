"""The ``boldfold`` command."""
