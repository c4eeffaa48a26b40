"""From a block to bands to vectors, and the loops that fit and measure: the one copy, for studies and the API."""
