"""`mpjpy run`. Every rank's keeper imports this file, so it imports nothing."""
