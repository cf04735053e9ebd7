"""From a request to its runs, and how they are carried out."""
