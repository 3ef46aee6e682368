"""Reading the tables that users save, for `pp` and `io` alike."""
