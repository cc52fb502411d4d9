"""Statistics of each column in each window, and how far two windows are apart."""
