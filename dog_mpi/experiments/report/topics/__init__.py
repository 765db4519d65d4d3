"""Questions that only some studies raise. A module has all the sentences, tables and figures for one of them."""
