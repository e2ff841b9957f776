"""From a user's measurements to an architecture and a size."""
