"""The files that users give and keep: tables, price lists, problem files and model files."""
