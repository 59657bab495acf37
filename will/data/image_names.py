"""Which names are those of image files."""

import re

SUFFIX = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf]|jxl|jp2)"
NAMED_AS_IMAGE = re.compile(f"{SUFFIX}$", re.I)
