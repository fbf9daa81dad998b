"""From a corpus to its counts: a window for each predicted token, grouped into the tree."""
