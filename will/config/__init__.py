"""Stacked INI files and declared options. No other package sees a raw string from a file."""
