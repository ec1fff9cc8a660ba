"""Data sets in their publishers' layouts, each read as Charts."""
