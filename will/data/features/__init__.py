"""The kinds of data, one to a file. A feature is fitted on a column, and then encodes it."""
