"""Adapters for other libraries. Each imports its library, and the rest of cnfmce imports none."""
