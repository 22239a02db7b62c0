"""Execution: settings, deadlines, thread and Dask executors, the journal and atomic writes."""
