"""Reading users' files, and writing results back in the same form."""
