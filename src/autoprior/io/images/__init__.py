"""PNG, JPEG, BMP and TIFF files, with their colour interpretation and metadata."""
