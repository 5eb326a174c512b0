"""What callers can do, with one module for each noun. Each function takes a `UnitOfWork`.

Routes, pages, connectors and commands only translate to and from these.
"""
