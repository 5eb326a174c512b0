"""HL7 v2: ORU^R01 in, ACK and OML^O21 out."""
