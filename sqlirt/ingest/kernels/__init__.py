"""The compiled passes over votes that reading needs."""
