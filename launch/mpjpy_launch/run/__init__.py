"""`mpjpy run`. Every rank's monitor imports this file, so it imports nothing."""
