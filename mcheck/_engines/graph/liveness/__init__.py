"""Decides the properties of whole paths on the state graph: @eventually, formulas and refinements."""
