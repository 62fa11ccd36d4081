"""Model fields: reading them in blocks, reducing them to stats, comparing and perturbing them."""
