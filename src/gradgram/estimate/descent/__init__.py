"""Fill the table by gradient descent. Descent needs only the counts: `pairs`, then `cells`, then `steps`."""
