"""The physical network: the cables that messages would travel over, and the files that describe them."""
