"""What the tests share to start jobs and machines, and the cases that they go through."""
