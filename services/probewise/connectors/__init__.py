"""HL7 v2, FHIR and OpenHTF. Each only translates to and from native results and orders."""
