"""A joint model of attributes and label (Equation 1).

Every attribute is cut into bins. The model is a mixture whose components each have one label and
independent attributes. So a case is a weight per component, a result multiplies the weights by one
column of a table, and the chance of every outcome of every test is one matrix product.
"""
