"""What every layer uses: errors, settings, files and arrays of byte strings."""
