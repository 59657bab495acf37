"""From files or arrays to batches.

files --read--> Table --split--> rows --fit--> Schema --encode--> Dataset --> the net's ports
"""
