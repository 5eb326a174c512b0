"""What a problem is: its attributes, tests and costs, and the values, money and units in them."""
