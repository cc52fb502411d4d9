"""Typed values and plans, which the analysis makes and the writers turn into SQL."""
