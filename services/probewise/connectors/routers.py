"""The connectors' routes, for the API to include."""

from probewise.connectors import openhtf
from probewise.connectors.fhir import routes as fhir
from probewise.connectors.hl7 import routes as hl7

ROUTERS = [hl7.router, fhir.router, openhtf.router]
