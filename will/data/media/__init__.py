"""Decodes one image or recording."""
