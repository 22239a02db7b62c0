"""Inference about tables, independent of file formats: times, groups and column statistics."""
