"""Adapters for other libraries. Each module needs only its own."""
