"""When a job must checkpoint, stop or be ended."""
