"""FHIR R4: Observation in; ServiceRequest and DiagnosticReport out."""
