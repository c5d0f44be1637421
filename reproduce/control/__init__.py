"""Beyond the paper: learn the cart-pole from its inputs and outputs, then swing it up."""
