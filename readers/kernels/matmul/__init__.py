"""16-bit matrix multiplication on a CPU.

Every module computes `left` [rows, depth] @ `right` [depth, columns]. A panel is 16 adjacent
columns, packed so that one vector load reads a 32-bit word of each.
"""
