"""`mpjpy inspect`: lists what frames and MPJ Express's messages hold, and builds no value."""
