"""What every stage needs: files, the cache, messages, arrays, shapes and the machine's limits."""
