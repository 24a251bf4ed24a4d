"""Validates, plans and executes studies. No module here is specific to one study."""
