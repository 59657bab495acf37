"""How large an input may be. Past these, will refuses before it allocates."""

MOST_PIXELS = 150_000_000
"""The limit for one image file."""
MOST_SECONDS = 24 * 3600
"""The limit for one recording."""
MOST_TEXT_BYTES = 1 << 30
"""The limit for a table, list or other text file that is read whole."""
MOST_ARRAY_BYTES = 1 << 42
"""The limit for one array, as its header states it."""
LARGEST_VALUE = 3.4028234663852886e38
"""The largest float32."""
BEST_DEFLATE_RATIO = 1032
