"""Decides what a training table's columns are, and which port takes each."""
