"""What a larger experiment would find, judged from a pilot."""
