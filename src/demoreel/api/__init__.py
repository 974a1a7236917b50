"""Define the public functions, which join the layers below. `demoreel` exports them."""
