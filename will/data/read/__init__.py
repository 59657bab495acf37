"""From files of every format to a `Table`. Nothing here knows of nets."""
