"""From files to token ids, and from ids back to text."""
