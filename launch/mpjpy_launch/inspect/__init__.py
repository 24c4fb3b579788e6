"""`mpjpy inspect`: lists what checkpoints, frames and MPJ Express's messages hold."""
