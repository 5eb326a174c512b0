"""The routes. Each says who may call it, makes its call, and returns."""
