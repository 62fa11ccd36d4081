"""Cell-by-cell comparison, and parity with pinned reference runs."""
