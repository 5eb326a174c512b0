"""HL7 v2: results and orders in; acknowledgements, orders and labels out."""
