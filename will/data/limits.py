"""How large an input may be. Past these, will refuses before it allocates."""

MOST_PIXELS = 150_000_000
"""Of one image file."""
MOST_SECONDS = 24 * 3600
"""Of one recording."""
MOST_TEXT_BYTES = 1 << 30
"""Of a table, list or other text file that is read whole."""
MOST_ARRAY_BYTES = 1 << 42
"""Of one array, as its header states it."""
LARGEST_VALUE = 3.4028234663852886e38
"""The largest float32."""
BEST_DEFLATE_RATIO = 1032
