"""The public functions: on objects in memory here, and on files in `files`."""
