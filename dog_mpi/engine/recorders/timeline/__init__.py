"""The timeline of `output.trace`: what each rank did in some rounds, and the messages between them."""
