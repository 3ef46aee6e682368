"""From barcode reads to one clone for each cell, on arrays."""
