"""Text, Excel and Parquet tables: typed columns in, changed cells out."""
