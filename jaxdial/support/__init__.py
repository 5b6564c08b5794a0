"""What every station needs: errors, files, format upgrades, the cache, progress and devices."""
