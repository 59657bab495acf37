"""Arithmetic on lengths, for aligning arrays and dividing work."""

CACHE_LINE = 16  # floats


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def even_parts(count: int, parts: int, unit: int = 1) -> list[slice]:
    """At most `parts` slices of nearly equal length, each starting at a multiple of `unit`."""
    units = -(-count // unit)
    parts = min(parts, units)
    ends = [min(-(-units * part // parts) * unit, count) for part in range(parts + 1)]
    return [slice(ends[part], ends[part + 1]) for part in range(parts)]
